"""Collections laid out as a folder per sign, with or without a folder per split."""

import collections
from pathlib import Path

from jslr.data.labels import clean_label
from jslr.data.records import ClipInfo
from jslr.errors import require, some
from jslr.ingest.entries import SPLIT_NAMES, Entry, Listing, as_text
from jslr.ingest.reading import Reading

Folders = tuple[str, ...]  # above a clip, below the collection's root


def read_folders(root: Path, clips: list[Path], reading: Reading) -> Listing:
    paths = {clip: clip.parts[len(root.parts) :] for clip in clips}
    folders = {clip: parts[:-1] for clip, parts in paths.items()}
    level = _split_level(list(folders.values()), reading)
    listing, signed = Listing(), {}
    for clip, names in folders.items():
        name, split = as_text("/".join(paths[clip]) or clip.name), "train"
        if level is not None:
            if len(names) <= level or names[level].lower() not in SPLIT_NAMES:
                listing.left_out.append((name, "as it lies in no train, val or test folder"))
                continue
            split, names = SPLIT_NAMES[names[level].lower()], names[:level] + names[level + 1 :]
        signed[clip] = name, split, names

    sign_level = 0 if reading.label else _sign_level(root, [x[2] for x in signed.values()], reading)
    for clip, (name, split, names) in signed.items():
        if len(names) < sign_level:
            listing.left_out.append((name, "as it lies in no sign's folder"))
        else:
            label = clean_label(reading.label or as_text(names[sign_level - 1]))
            listing.entries.append(Entry(clip, ClipInfo(name, label, split)))
    return listing


def _split_level(folders: list[Folders], reading: Reading) -> int | None:
    """Where most clips have a folder named for a split. TRAIN and TEST are signs too."""
    for level in range(3):
        named = [
            names[level].lower() if len(names) > max(level, not reading.label) else ""
            for names in folders
        ]
        splits = [name for name in named if name in SPLIT_NAMES]
        if 2 * len(splits) > len(folders):
            return level
    return None


def _sign_level(root: Path, folders: list[Folders], reading: Reading) -> int:
    depth = collections.Counter(map(len, folders)).most_common(1)[0][0]
    require(
        any(folders),
        f"{root} holds clips, but no folder for each sign. If they all show one sign, name it "
        f"with --label, as in --label {as_text(root.resolve().stem)!r}.",
    )
    if reading.sign_level:
        most = max(map(len, folders))
        require(reading.sign_level <= most, f"--sign-level can be {most} at most for {root}.")
        return reading.sign_level
    levels = [
        sorted({names[at] for names in folders if len(names) > at}) for at in range(max(depth, 1))
    ]
    choices = "; ".join(f"{at} for {some(names, 3)}" for at, names in enumerate(levels, 1))
    require(
        depth <= 1,
        f"The clips of {root} lie in nested folders. Say which level names the signs, with "
        f"--sign-level: {choices}.",
    )
    require(
        any(name.lower() not in SPLIT_NAMES for name in levels[0]),
        f"The clips of {root} lie directly in {some(levels[0])}, so nothing names their signs. "
        "Give a manifest, or --sign-level 1 if those are signs.",
    )
    return 1
