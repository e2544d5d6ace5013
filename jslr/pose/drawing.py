"""Pictures of skeletons."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from jslr.pose.clip import PoseClip
from jslr.pose.normalise import PoseSettings, confident_points

_COLOURS = ("#8a94a6", "#e8710a", "#1a73e8", "#b3bac7")  # body, left hand, right hand, face
_SETTINGS = PoseSettings()
_OVERSAMPLING = 2  # Pillow's lines have hard edges


def draw_over(images: Sequence[Image.Image], clip: PoseClip, frames: Sequence[int]) -> None:
    """Draws each of the clip's `frames` on the video image that it came from."""
    points, seen = confident_points(clip, _SETTINGS)
    for image, frame in zip(images, frames, strict=True):
        _draw(image, points[:, frame].T * image.width / clip.width, seen[frame])


def skeleton_images(clip: PoseClip, count: int, size: int) -> list[Image.Image]:
    """`count` square pictures, evenly spread over the frames that show something."""
    points, seen = confident_points(clip, _SETTINGS)
    canvas = size * _OVERSAMPLING
    shown = np.flatnonzero(seen.any(1))
    if not len(shown):
        return [Image.new("RGB", (size, size), "white")] * count
    low, high = points[:, seen].min(1), points[:, seen].max(1)
    scale = 0.9 * canvas / max(float((high - low).max()), 1e-6)
    images = []
    for frame in shown[np.linspace(0, len(shown) - 1, count).round().astype(int)]:
        image = Image.new("RGB", (canvas, canvas), "white")
        _draw(image, (points[:, frame].T - (low + high) / 2) * scale + canvas / 2, seen[frame])
        images.append(image.reduce(_OVERSAMPLING))
    return images


def contact_sheet(rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
    width, height = rows[0][0].size
    sheet = Image.new("RGB", (width * max(map(len, rows)), height * len(rows)), "white")
    for down, row in enumerate(rows):
        for across, image in enumerate(row):
            sheet.paste(image, (across * width, down * height))
    return sheet


def _draw(image: Image.Image, points: np.ndarray, seen: np.ndarray) -> None:
    layout, pen = _SETTINGS.joint_set, ImageDraw.Draw(image)
    for part, colour in zip(layout.parts, _COLOURS, strict=True):
        for edge in part.edges:
            ends = [layout.joints.index(joint) for joint in edge]
            is_spoke = part is layout.face and part.root in edge
            if seen[ends].all() and not is_spoke:
                pen.line(points[ends].ravel().tolist(), colour, max(2, image.height // 110))
