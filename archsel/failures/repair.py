"""What a repair is given, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Site(NamedTuple):
    """Where a call was made."""

    toolkit: str  # a folder with include and lib64
    headers: str  # archsel's own
    ccbin: str  # the host compiler that nvcc accepts; empty for its default
    folder: str  # the call's
    sources: Sequence[str]
    includes: Sequence[str]  # the folders after -I
    is_probe: bool  # a question from CMake, Meson or autoconf, which must get its true answer
    exists: Callable[[str], bool]

    @property
    def uses_torch(self) -> bool:
        return any("torch/include" in folder for folder in self.includes)


class Repair(NamedTuple):
    trouble: str
    advice: str  # for the project's maintainer
    added: Sequence[str] = ()
    removed: Sequence[str] = ()  # flags by their names, or as in l=cublas for one value alone
