"""NVTX 2's header or library | NVTX 3, which has the same functions and needs no library"""

from __future__ import annotations

from collections.abc import Iterator

from ..failure import Failure
from ..repair import Repair, Site

_TROUBLE, _ADVICE = "CUDA has removed NVTX 2", "include nvtx3/nvToolsExt.h, and do not link nvToolsExt"


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    folder = f"{site.toolkit}/include/nvtx3"
    if failure.missing_header.startswith("nvToolsExt") and site.exists(f"{folder}/{failure.missing_header}"):
        yield Repair(_TROUBLE, _ADVICE, (f"-I{folder}",))
    if "nvToolsExt" in failure.missing_libraries and site.exists(folder):
        yield Repair(_TROUBLE, _ADVICE, ("-ldl",), ("l=nvToolsExt", "library=nvToolsExt"))
