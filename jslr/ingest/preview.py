"""Extracted skeletons drawn over their videos, to check before a long job."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from jslr import console, outputs
from jslr.errors import ClipError, require
from jslr.ingest.entries import Entry
from jslr.ingest.readers import ClipReader, attempts, is_video
from jslr.ingest.video import open_video
from jslr.pose.clip import PoseClip
from jslr.pose.drawing import contact_sheet, draw_over

_CLIPS, _FRAMES, _HEIGHT = 4, 6, 360


def preview(entries: Sequence[Entry], reader: ClipReader, folder: Path) -> str:
    videos = [entry for entry in entries if is_video(entry) and entry.path.is_file()]
    require(videos and reader.origin.modality == "pose", "--preview shows poses from videos.")
    lines = []
    chosen = videos[:: -(-len(videos) // _CLIPS)]
    for entry, clip in console.progress(
        attempts(reader, chosen), "Extracting", "clips", total=len(chosen)
    ):
        if isinstance(clip, ClipError):
            lines.append(f"{entry.path}: {clip}")
        elif isinstance(clip, PoseClip):
            picture = folder / f"{len(lines) + 1}_{entry.path.stem}.png"
            outputs.write_picture(picture, _sheet(entry, clip))
            lines.append(f"{entry.path}: {picture}")
    return "\n".join(lines)


def _sheet(entry: Entry, clip: PoseClip) -> Image.Image:
    size = round(_HEIGHT * clip.width / clip.height), _HEIGHT
    ticks = np.linspace(0, len(clip.keypoints) - 1, _FRAMES).round().astype(int)
    moments, pixels = (ticks / (clip.fps or 1)).tolist(), list[np.ndarray]()
    with open_video(entry.path) as video:
        for frame in video.frames(entry.span):
            time = video.times[-1] - video.times[0] + 0.5 / video.usual_fps
            due = sum(moment <= time for moment in moments) - len(pixels)
            pixels += [video.pictures.rgb(frame, *size) for _ in range(due)]
        pixels += [video.pictures.rgb(frame, *size)] * (_FRAMES - len(pixels))
    images = list(map(Image.fromarray, pixels))
    draw_over(images, clip, ticks.tolist())
    return contact_sheet([images[: _FRAMES // 2], images[_FRAMES // 2 :]])
