"""Asking glibc for transparent huge pages, which it decides only when a process starts.

A CPU step maps its working memory anew. With ordinary pages, the faults and TLB misses
take a third to a half of its time.
"""

import os
import platform
import sys
from pathlib import Path

_VARIABLE, _TUNABLE = "GLIBC_TUNABLES", "glibc.malloc.hugetlb"


def restart_with_huge_pages() -> None:
    """Replaces this process with itself. A value that the user has set stays."""
    tunables = os.environ.get(_VARIABLE, "")
    # Under a debugger or another wrapper, starting again would repeat the wrapper's work.
    direct = sys.orig_argv[1:2] == sys.argv[:1] or sys.orig_argv[1:3] in (
        ["-m", "jslr"],
        ["-m", "jslr.main"],
    )
    if direct and Path(sys.argv[0]).is_file() and _TUNABLE not in tunables and _is_glibc():
        os.environ[_VARIABLE] = f"{tunables}:{_TUNABLE}=1".lstrip(":")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _is_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
