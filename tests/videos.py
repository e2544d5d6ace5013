"""Generated videos, and ONNX models that find coloured marks in them."""

import fractions

import av
import numpy as np

SIZE = 96, 160  # height, width


def write_video(
    path, images, fps=25, times=None, rotation=0, options=None, title=None, matrix=None, codec=None
):
    path.parent.mkdir(parents=True, exist_ok=True)
    rate = fractions.Fraction(fps).limit_denominator(1001)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(
            "libx264", rate, {"crf": "10", "preset": "ultrafast", "g": "20"} | (codec or {})
        )
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.time_base = tick = fractions.Fraction(1, 1000) if times else 1 / rate
        if rotation:
            stream.set_display_rotation(rotation)
        if matrix:
            a, b, c, d = (entry << 16 for entry in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
        if title:
            container.metadata["title"] = title
        for at, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = round(times[at] / tick) if times else at, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def counting(frames):
    """Frame i has the grey level 2 i."""
    return [np.full((32, 48, 3), 2 * at, np.uint8) for at in range(frames)]


def scene(*people):
    """Each person is (box, mark): a blue box, as x1, y1, x2, y2, with a red mark at x, y."""
    image = np.zeros((*SIZE, 3), np.uint8)
    for (left, top, right, bottom), (x, y) in people:
        image[top:bottom, left:right] = 0, 0, 255
        image[y - 2 : y + 2, x - 2 : x + 2] = 255, 0, 0
    return image


def _save(path, text, **constants):
    import onnx

    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]>\n{text}')
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return path


def detector_model(path):
    """Boxes the blue of a BGR image in each of three columns, the lowest box first."""
    height, width = SIZE
    xs, ys = np.arange(width, dtype=float), np.arange(height, dtype=float)[:, None]
    columns = np.stack(
        [(low <= xs) & (xs < high) for low, high in ((0, 40), (40, 120), (120, 160))]
    )
    x, y = np.broadcast_arrays(xs, ys)
    edges = np.stack([1000 - x, 1000 - y, x + 1, y + 1, np.ones(SIZE)])
    return _save(
        path,
        f"""detector (float[1, 3, {height}, {width}] image) => (float[1, 3, 5] boxes) {{
            blue = Gather <axis = 1> (image, zero)
            bright = Greater (blue, level)
            mask = Cast <to = 1> (bright)
            weighted = Mul (mask, edges)
            extremes = ReduceMax <axes = [2, 3], keepdims = 0> (weighted)
            signed = Mul (extremes, signs)
            found = Add (signed, offsets)
            bottoms = Gather <axis = 1> (found, three)
            sorted, order = TopK (bottoms, count)
            ordered = Gather (found, order)
            boxes = Unsqueeze (ordered, first)
        }}""",
        zero=0, three=3, count=[3], first=[0], level=128.0,
        edges=edges * columns[:, None, None],
        signs=[-1.0, -1, 1, 1, 1],
        offsets=[1000.0, 1000, 0, 0, 0],
    )  # fmt: skip


def pose_model(path, batch="batch"):
    """Puts all joints on the reddest spot of an RGB crop. Like a real one, it always answers."""

    def profile(name, axis):
        return f"""
            {name}_line = ReduceMax <axes = [{axis}], keepdims = 0> (smooth)
            {name}_fine = Resize <mode = "linear"> ({name}_line, , double)
            {name}_score = Sigmoid ({name}_fine)
            {name} = Mul ({name}_score, joints)"""

    return _save(
        path,
        f"""pose (float[{batch}, 3, 96, 72] crop)
            => (float[{batch}, 133, 144] x, float[{batch}, 133, 192] y) {{
            red = Gather <axis = 1> (crop, first)
            smooth = AveragePool <kernel_shape = [5, 5], pads = [2, 2, 2, 2]> (red)
            {profile("x", 2)}
            {profile("y", 3)}
        }}""",
        first=[0],
        double=[1.0, 1, 2],
        joints=np.ones((133, 1)),
    )
