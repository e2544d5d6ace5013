"""Reading the text of an optimised HLO module."""

import dataclasses
import math
import re
from typing import NamedTuple

_HEADER = re.compile(r"(?P<entry>ENTRY )?%(?P<name>[^ ]+) .*\{$")
_DEFINITION = re.compile(r" +(?:ROOT )?%(?P<name>[^ ]+) = (?P<type>.+?) (?P<opcode>[a-z][\w-]*)\(")
_ARRAY = re.compile(r"([a-z]\w*)\[([0-9,]*)\]")
_NAME = r"%([\w.-]+)"


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def values(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)  # "pred" names none, and takes a byte
        return self.values * (int(bits[0]) if bits else 8) // 8


@dataclasses.dataclass(eq=False)
class Operation:
    name: str
    opcode: str
    results: list[Array]
    operands: list["Operation"]
    text: str  # from the operands to the end of the line

    @property
    def nbytes(self) -> int:
        return sum(result.nbytes for result in self.results)

    def find(self, pattern: str) -> str:
        """The pattern's group in the text, or nothing."""
        match = re.search(pattern, self.text)
        return match[1] if match else ""


class Module:
    def __init__(self, text: str) -> None:
        partitions = re.search(r"num_partitions=(\d+)", text.partition("\n")[0])
        self.devices = int(partitions[1]) if partitions else 1
        self._computations: dict[str, dict[str, Operation]] = {}
        defined: dict[str, Operation] = {}
        for line in text.splitlines():
            if header := _HEADER.match(line):
                defined = self._computations[header["name"]] = {}
                if header["entry"]:
                    self._entry = defined
            elif definition := _DEFINITION.match(line):
                defined[definition["name"]] = _operation(definition, defined)

    @property
    def entry(self) -> list[Operation]:
        return list(self._entry.values())

    def called(self, operation: Operation, attribute: str) -> list[Operation]:
        """The computation that an attribute such as `body` names."""
        return list(self._computations[operation.find(f"{attribute}={_NAME}")].values())

    def branches(self, conditional: Operation) -> list[list[Operation]]:
        listed = conditional.find(r"branch_computations=\{(.*?)\}")
        names = re.findall(_NAME, listed) or re.findall(f"_computation={_NAME}", conditional.text)
        return [list(self._computations[name].values()) for name in names]


def _operation(definition: re.Match[str], defined: dict[str, Operation]) -> Operation:
    text = definition.string[definition.end() :]
    results = [
        Array(dtype, tuple(map(int, re.findall(r"\d+", shape))))
        for dtype, shape in _ARRAY.findall(definition["type"])
    ]
    operands = [defined[name] for name in re.findall(_NAME, text.partition(")")[0])]
    return Operation(definition["name"], definition["opcode"], results, operands, text)
