"""Reading NumPy's files so that a small file cannot claim much memory. Nothing is unpickled."""

import functools
import io
import math
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np

_MOST_HEADER_BYTES = 10_000


class TooLarge(ValueError):
    """Raised from an array's header, before its values are read."""


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type."""
    version = np.lib.format.read_magic(file)
    length = file.read(2 if version[0] == 1 else 4)
    size = min(int.from_bytes(length, "little"), _MOST_HEADER_BYTES)
    return _parsed(version[0], length + file.read(size))


@functools.lru_cache(4096)
def _parsed(version: int, header: bytes) -> Any:
    """Parsing costs as much as reading a clip, and a collection repeats its headers."""
    formats = np.lib.format
    parse = formats.read_array_header_1_0 if version == 1 else formats.read_array_header_2_0
    return parse(io.BytesIO(header))


def read_npy(file: IO[bytes], most_bytes: int) -> np.ndarray:
    """Read-only. A value counts as four bytes at least, since readers turn it into a float."""
    shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, not plain arrays")
    count = math.prod(shape)
    if min(shape, default=0) < 0 or max((count, *shape)) * max(dtype.itemsize, 4) > most_bytes:
        raise TooLarge(f"an array of shape {shape} is over the limit of {most_bytes // 10**6} MB")
    content = file.read(count * dtype.itemsize)
    if len(content) < count * dtype.itemsize:
        raise ValueError("it is cut off")
    return np.ndarray(shape, dtype, content, order="F" if fortran else "C")


def read_npz(
    file: Any, most_bytes: int, choose: Callable[[list[str]], list[str]] = list
) -> dict[str, np.ndarray]:
    """`choose` picks the names to read. The limit is for those together."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        for name in choose(list(members)):
            if members[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is not compressed as NumPy compresses")
            with archive.open(members[name]) as member:
                arrays[name] = read_npy(member, most_bytes)
                if member.read(1):  # only the end of a member checks its CRC
                    raise ValueError(f"{name} is longer than its header says")
            most_bytes -= arrays[name].nbytes
    return arrays
