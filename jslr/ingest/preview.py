"""Extracted skeletons drawn over their videos, to check before a long job."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from jslr import console, outputs
from jslr.errors import ClipError, require
from jslr.ingest.entries import Entry
from jslr.ingest.readers import ClipReader, attempts, is_video
from jslr.ingest.video import open_video, steady_frames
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
    with open_video(entry.path) as video:
        for _ in video.frames(entry.span):
            pass
    wanted = steady_frames(video.times)[0][ticks].tolist()
    with open_video(entry.path) as video:
        frames = enumerate(video.frames(entry.span))
        pixels = {at: video.pictures.rgb(frame, *size) for at, frame in frames if at in wanted}
    images = [Image.fromarray(pixels[at]) for at in wanted]
    draw_over(images, clip, ticks.tolist())
    return contact_sheet([images[: _FRAMES // 2], images[_FRAMES // 2 :]])
