"""An LSA64 folder, whose files are named sign_signer_repeat."""

import re
from pathlib import Path

from jslr.data.records import ClipInfo
from jslr.ingest.entries import Entry
from jslr.ingest.folders import clip_files

# Seed 123 draws these, and they include the six that the RGB paper names.
HELD_OUT_SIGNS = (3, 6, 7, 18, 25, 27, 35, 50, 54, 56, 63, 64)
_SIGNER_SPLITS = {8: "val", 9: "test", 10: "test"}
_NAME = re.compile(r"(\d{3})_(\d{3})_\d{3}")


def read_lsa64(root: Path, by_signer: bool = False) -> list[Entry]:
    """Nothing, unless the clips are named as LSA64's and lie in one folder."""
    named = [(path, name) for path in clip_files(root) if (name := _NAME.fullmatch(path.stem))]
    if len({path.parent for path, _ in named}) != 1:
        return []
    entries = []
    for path, name in named:
        sign, signer = name.groups()
        by_sign = "test" if int(sign) in HELD_OUT_SIGNS else "train"
        split = _SIGNER_SPLITS.get(int(signer), "train") if by_signer else by_sign
        entries.append(Entry(path, ClipInfo(path.name, sign, split, signer, "lsa64")))
    return entries
