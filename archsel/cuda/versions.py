"""Toolkit versions as users write them."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..diagnostics import ArchselError, Diagnostic, warning
from ..text import quoted
from . import catalog
from .targets import Pair, Toolkit, version_text

_MAJOR, _DOTTED = r"(?P<major>[0-9]{1,2})", r"(?P<major>[0-9]{1,2})\.(?P<minor>[0-9]{1,2})(?:\.[0-9]+)*"
_FORMS = (
    rf"(?:cuda[ _-]?|v|release )?{_MAJOR}(?:\.(?P<minor>[0-9]{{1,2}})(?:\.[0-9]+)*)?(?:, v[0-9.]+)?",  # 12.8.1
    rf"(?:[0-9.]+\+)?cu{_MAJOR}(?P<minor>[0-9])",  # cu128, 2.8.0+cu128
    rf"(?:\S*cuda:)?{_DOTTED}-(?:base|runtime|devel|cudnn)\S*",  # nvidia/cuda:12.8.1-devel-ubuntu24.04
    rf"\S*cuda[:-]?{_DOTTED}(?:-\S*)?",  # pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel
)


def parse_cuda(value: object) -> Pair:
    """Reads 12.8, 12.8.1, 13, CUDA 12.8, cu128 or a Docker image's tag."""
    text = str(value).strip().lower().removesuffix(".")
    for form in _FORMS if len(text) < 256 else ():
        if match := re.fullmatch(form, text):
            return int(match["major"]), int(match["minor"] or 0)
    raise ArchselError("unknown-toolkit", f"{quoted(str(value))} is not a CUDA version", "write it as in 12.8")


class Version(NamedTuple):
    """One release, or any of a major."""

    major: int
    minor: int | None = None

    def admits(self, release: Pair) -> bool:
        return release[0] == self.major and self.minor in (None, release[1])

    def __str__(self) -> str:
        return str(self.major) if self.minor is None else f"{self.major}.{self.minor}"


def parse_version(text: str) -> Version:
    """As `parse_cuda`, but 12 and 12.x stand for any 12."""
    if major := re.fullmatch(rf"(?:cuda[ _-]?|cu|v)?{_MAJOR}(?:\.[x*])?", text.strip().lower()):
        return Version(int(major["major"]))
    return Version(*parse_cuda(text))


def catalog_toolkit(value: object) -> tuple[Toolkit, list[Diagnostic]]:
    release = parse_cuda(value)
    if release > catalog.NEWEST:
        newest = catalog.TOOLKITS[catalog.NEWEST]
        message = f"CUDA {version_text(release)} is newer than archsel's catalog, so it gets {newest}'s targets"
        doubt = warning("unknown-toolkit", message, "upgrade archsel, or let it ask the real nvcc")
        return newest._replace(release=release), [doubt]  # its own version decides which driver its code needs
    if release not in catalog.TOOLKITS:
        below = [version for version in catalog.TOOLKITS if version < release][-1:]
        above = [version for version in catalog.TOOLKITS if version > release][:1]
        nearest = " or ".join(map(version_text, below + above))
        raise ArchselError("unknown-toolkit", f"archsel knows no CUDA {version_text(release)}", f"use {nearest}")
    return catalog.TOOLKITS[release], []
