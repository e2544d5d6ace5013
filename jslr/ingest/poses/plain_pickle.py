"""Unpickling numbers, lists, dicts and numeric arrays, and nothing that could run code."""

import io
import pickle
import pickletools
from typing import IO, Any

import numpy as np

from jslr.errors import ClipError

_MOST_VALUES = 50_000_000


class _Dtype:
    """Stands in for NumPy's, so that no pickle can forge an array of pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biuf":
            raise ClipError(f"it holds an array of {self.dtype}, not of numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _from_buffer(
    data: Any, dtype: _Dtype, shape: tuple[int, ...] = (), order: Any = "C"
) -> np.ndarray:
    data = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


class _Array:
    def __init__(self, *_: Any) -> None:
        self.values = np.zeros(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.values = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _frozen(*arguments: Any) -> _Array:
    array = _Array()
    array.values = _from_buffer(*arguments)
    return array


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # New functions each time, since a pickle can set attributes on whatever it is given.
        allowed = {
            ("numpy", "dtype"): lambda *arguments: _Dtype(*arguments),
            ("numpy", "ndarray"): lambda *_: _Array(),
            ("numpy", "_reconstruct"): lambda *_: _Array(),
            ("numpy", "_frombuffer"): lambda *arguments: _frozen(*arguments),
            ("numpy", "scalar"): lambda dtype, data: _from_buffer(data, dtype).item(),
            ("_codecs", "encode"): lambda text, _: text.encode("latin1"),
            ("__builtin__", "bytes"): lambda: b"",
        }
        key = module.partition(".")[0], name
        if key not in allowed:
            raise ClipError(f"it is a pickle of {module}.{name}, not of plain arrays and lists")
        return allowed[key]


def load(file: IO[bytes]) -> Any:
    budget, content = _MOST_VALUES, file.read()
    # The unpickler would reserve whatever length or memo slot a few bytes ask for.
    for operation, argument, _ in pickletools.genops(content):
        if operation.name.endswith("PUT") and int(argument or 0) > len(content):
            raise ClipError("it is a damaged pickle")

    def resolved(value: Any) -> Any:
        """Counts as it goes: a small pickle can name one list billions of times."""
        nonlocal budget
        budget -= 10 + (value.values.size if isinstance(value, _Array) else 0)
        if budget < 0:
            raise ClipError("it holds far more values than a clip has")
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [resolved(item) for item in value]
        return value.values if isinstance(value, _Array) else value

    return resolved(_Unpickler(io.BytesIO(content), encoding="latin1").load())
