"""How much of the host's memory this process may still take."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil


class _Controller(NamedTuple):
    mount: str
    limit_file: str
    used_key: str  # in memory.stat; it leaves out cached files, which the kernel gives back


_V2 = _Controller("sys/fs/cgroup", "memory.max", "anon")
_V1 = _Controller("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss")


def free_bytes(root: Path = Path("/")) -> int:
    """Within the limits of a container or a SLURM job, which may sit on any enclosing cgroup."""
    free = [psutil.virtual_memory().available]
    for folder, controller in _enclosing_cgroups(root):
        with contextlib.suppress(OSError, ValueError):  # no limit is set at this level
            limit = int((folder / controller.limit_file).read_text())
            free.append(limit - _used(folder, controller))
    return max(min(free), 0)


def swap_bytes() -> int:
    return psutil.swap_memory().free


def _enclosing_cgroups(root: Path) -> Iterator[tuple[Path, _Controller]]:
    for line in _lines(root / "proc/self/cgroup"):
        _, names, path = line.split(":", 2)
        if not names or "memory" in names.split(","):
            controller, own = _V1 if names else _V2, Path(path.lstrip("/"))
            for level in (own, *own.parents):
                yield root / controller.mount / level, controller


def _used(folder: Path, controller: _Controller) -> int:
    stats = dict(line.split() for line in _lines(folder / "memory.stat"))
    return int(stats.get(controller.used_key) or psutil.Process().memory_info().rss)


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text().splitlines()
    except OSError:
        return []
