"""Spotted signs as ELAN's annotation file, and as WebVTT subtitles."""

import datetime
import html
import mimetypes
import os
import re
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from jslr.outputs import ANNOTATION_MARK
from jslr.recognition.spotting import Spot

_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def webvtt(spots: Sequence[Spot]) -> bytes:
    def clock(seconds: float) -> str:
        minutes, rest = divmod(round(1000 * seconds), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"

    cues = (
        f"{clock(spot.start)} --> {clock(spot.end)}\n{html.escape(_text(spot.label), False)}"
        for spot in spots
    )
    return ("\n\n".join(["WEBVTT", f"NOTE {ANNOTATION_MARK}", *cues]) + "\n").encode()


def eaf(spots: Sequence[Spot], video: Path | None, folder: Path) -> bytes:
    """`folder` is where it will lie. ELAN drops the mark on saving, which protects one's edits."""
    element, now = ElementTree.SubElement, datetime.datetime.now().astimezone()
    about = {"AUTHOR": "", "DATE": now.isoformat(timespec="seconds"), "FORMAT": "3.0"}
    root = ElementTree.Element("ANNOTATION_DOCUMENT", about | _SCHEMA, VERSION="3.0")
    header = element(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if video:
        relative = urllib.parse.quote(os.fsencode(os.path.relpath(video, folder)))
        kind = mimetypes.guess_type(video)[0] or "video/*"
        links = {"MEDIA_URL": video.resolve().as_uri(), "RELATIVE_MEDIA_URL": f"./{relative}"}
        element(header, "MEDIA_DESCRIPTOR", links, MIME_TYPE=kind)
    element(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(2 * len(spots))
    slots = element(root, "TIME_ORDER")
    tiers = {
        "Signs": [spot.label for spot in spots],
        "Runners-up": [", ".join(sign.label for sign in spot.runners_up) for spot in spots],
    }
    for number, (name, values) in enumerate(tiers.items()):
        tier = element(root, "TIER", LINGUISTIC_TYPE_REF="default-lt", TIER_ID=name)
        for at, (spot, value) in enumerate(
            zip(spots, values, strict=True), number * len(spots) + 1
        ):
            ends = {f"TIME_SLOT_REF{end}": f"ts{2 * at + end - 2}" for end in (1, 2)}
            for slot, seconds in zip(ends.values(), (spot.start, spot.end), strict=True):
                element(
                    slots, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(1000 * seconds))
                )
            held = element(
                element(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ends, ANNOTATION_ID=f"a{at}"
            )
            element(held, "ANNOTATION_VALUE").text = _text(value)
    slots[:] = sorted(slots, key=lambda slot: int(slot.attrib["TIME_VALUE"]))
    kinds = {"GRAPHIC_REFERENCES": "false", "TIME_ALIGNABLE": "true"}
    element(root, "LINGUISTIC_TYPE", kinds, LINGUISTIC_TYPE_ID="default-lt")
    ElementTree.indent(root)
    start = f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {ANNOTATION_MARK} -->\n'
    return f"{start}{ElementTree.tostring(root, 'unicode')}\n".encode()


def _text(label: str) -> str:
    """Neither format can hold control characters."""
    return re.sub("[\x00-\x1f\ufffe\uffff]", "\ufffd", label)
