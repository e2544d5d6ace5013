"""An LSA64 folder, whose files are named sign_signer_repeat."""

import re
from pathlib import Path

from jslr.data.records import ClipInfo
from jslr.ingest.entries import Entry, Listing, as_text

# Seed 123 draws these, and they include the six that the RGB paper names.
HELD_OUT_SIGNS = (3, 6, 7, 18, 25, 27, 35, 50, 54, 56, 63, 64)
_SIGNER_SPLITS = {8: "val", 9: "test", 10: "test"}
_NAME = re.compile(r"(\d{3})_(\d{3})_\d{3}")


def read_lsa64(root: Path, clips: list[Path], by_signer: bool = False) -> Listing | None:
    """None, unless most clips are named as LSA64's, lie in one folder and show several signs."""
    named = {path: name for path in clips if (name := _NAME.fullmatch(path.stem))}
    signs, folders = {name[1] for name in named.values()}, {path.parent for path in named}
    if len(folders) != 1 or len(signs) < 2 or 2 * len(named) <= len(clips):
        return None
    others = (as_text(str(path.relative_to(root))) for path in clips if path not in named)
    listing = Listing(left_out=[(name, "as it is not named like LSA64's clips") for name in others])
    for path, name in named.items():
        sign, signer = name.groups()
        by_sign = "test" if int(sign) in HELD_OUT_SIGNS else "train"
        split = _SIGNER_SPLITS.get(int(signer), "train") if by_signer else by_sign
        listing.entries.append(Entry(path, ClipInfo(path.name, sign, split, signer, "lsa64")))
    return listing
