"""Toolkit versions as users write them."""

from __future__ import annotations

import re

from ..diagnostics import ArchselError, Diagnostic, quoted, warning
from . import catalog
from .targets import Pair, Toolkit, version_text


def parse_cuda(value: object) -> Pair:
    """Reads 12.8, 12.8.1, 13, CUDA 12.8 or cu128."""
    text = str(value).strip().lower()
    match = re.fullmatch(r"(?:cuda[ -]?|v)?([0-9]{1,2})(?:\.([0-9]{1,2})(?:\.[0-9]+)*)?", text)
    match = match or re.fullmatch(r"cu([0-9]{1,2})([0-9])", text)
    if not match:
        raise ArchselError("unknown-toolkit", f"{quoted(str(value))} is not a CUDA version", "write it as in 12.8")
    return int(match[1]), int(match[2] or 0)


def catalog_toolkit(value: object, notes: list[Diagnostic]) -> Toolkit:
    release = parse_cuda(value)
    if release > catalog.NEWEST:
        newest = catalog.TOOLKITS[catalog.NEWEST]
        message = f"CUDA {version_text(release)} is newer than archsel's catalog, so it is read as {newest}"
        notes.append(warning("unknown-toolkit", message, "upgrade archsel, or let it ask the real nvcc"))
        return newest
    if release not in catalog.TOOLKITS:
        below = [version for version in catalog.TOOLKITS if version < release][-1:]
        above = [version for version in catalog.TOOLKITS if version > release][:1]
        nearest = " or ".join(map(version_text, below + above))
        raise ArchselError("unknown-toolkit", f"archsel knows no CUDA {version_text(release)}", f"use {nearest}")
    return catalog.TOOLKITS[release]
