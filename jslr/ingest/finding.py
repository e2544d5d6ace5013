"""Finding every clip in or below a folder, and what else is there."""

import os
from pathlib import Path
from typing import NamedTuple

from jslr.ingest.entries import VIDEO_SUFFIXES
from jslr.ingest.poses.files import POSE_SUFFIXES, are_frames, is_pose_json

CLIP_SUFFIXES = POSE_SUFFIXES + VIDEO_SUFFIXES
_JUNK = ("__macosx", "thumbs.db", "desktop.ini")


class Found(NamedTuple):
    clips: list[Path]  # files, and folders with a file for each frame
    others: list[Path]


def is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in _JUNK


def is_clip_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in CLIP_SUFFIXES and (suffix != ".json" or is_pose_json(path))


def find_clips(root: Path) -> Found:
    """Both lists are sorted. Links are followed, unless they lead back up."""
    found = Found([], [])

    def visit(folder: Path, above: tuple[Path, ...]) -> None:
        real = folder.resolve()
        if any(each.is_relative_to(real) for each in above) or not os.access(folder, os.R_OK):
            found.others.append(folder)
            return
        with os.scandir(folder) as scan:
            inside = sorted((each.name, each.is_dir()) for each in scan if not is_junk(each.name))
        files = [folder / name for name, is_folder in inside if not is_folder]
        clips = dict.fromkeys(filter(is_clip_file, files))
        found.clips.extend([folder] if are_frames(list(clips)) else clips)
        found.others.extend(path for path in files if path not in clips)
        for name in (name for name, is_folder in inside if is_folder):
            visit(folder / name, (*above, real))

    if not root.is_dir():
        return Found([root], [])
    visit(root, ())
    return Found(*(sorted(paths, key=lambda path: path.parts) for paths in found))
