"""MediaPipe Holistic on every frame of some videos, as its users run it. It prints its CPU seconds.

usage: holistic.py OUT_FOLDER NUMBER=VIDEO...

It needs an environment of its own: pip install mediapipe==0.10.21 "av>=19.2"
"""

import importlib.metadata
import sys
import time
from pathlib import Path

import av
import numpy as np

VERSION = "0.10.21"  # from 0.10.35 on, MediaPipe reports its use to its maker


def extract(video: str, out: Path) -> None:
    from mediapipe.python.solutions.holistic import Holistic

    rows = []
    with Holistic() as model, av.open(video) as container:
        for frame in container.decode(video=0):
            found, row = model.process(frame.to_ndarray(format="rgb24")), np.zeros((75, 3))
            parts = found.pose_landmarks, found.left_hand_landmarks, found.right_hand_landmarks
            for start, part in zip((0, 33, 54), parts, strict=True):
                for at, point in enumerate(part.landmark if part else (), start):
                    seen = start > 0 or point.visibility > 0.5
                    row[at] = point.x * frame.width, point.y * frame.height, seen
            rows.append(row)
        stream = container.streams.video[0]
        fps = float(min(filter(None, (stream.guessed_rate, stream.average_rate)), default=0))
    keypoints, scores = np.split(np.float32(rows), [2], axis=-1)
    camera = {"width": frame.width, "height": frame.height, "fps": fps}
    np.savez(out, keypoints=keypoints, scores=scores[..., 0], **camera)


if __name__ == "__main__":
    if importlib.metadata.version("mediapipe") != VERSION:
        raise SystemExit(f"This runs only with mediapipe=={VERSION}.")
    import mediapipe  # noqa: F401, so that importing it is not timed

    started = time.process_time(), time.perf_counter()
    for number, _, video in (word.partition("=") for word in sys.argv[2:]):
        extract(video, Path(sys.argv[1]) / f"{number}.npz")
    print(time.process_time() - started[0], time.perf_counter() - started[1])
