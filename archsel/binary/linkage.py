"""What kind of built file this is, and which names it has for the linker or the loader."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from . import elf, fatbin
from .objects import ar
from .source import CorruptError, File, Source, UnreadError

_PROGRAM = 2
_NAMES_IN_AN_OBJECT = (b".strtab", b".gnu.lto_.symtab")
_DEVICE_CODE = (b".nv_fatbin", b"__nv_relfatbin")
# An object has the name of its source among its symbols. nvcc's has that of the file which it made of the source.
_SOURCE_NAME = rb"(?<![^\0])(?:tmpxft_\w+-[0-9]+_)?(?:[^\0]*/)?([^\0./]+)[^\0/]*\.(?:c|cpp|cc|cxx|C)(?=\0)"


class Kind(Enum):
    """In the order of a build: each may be made of those before it."""

    IMAGE = "image"  # a cubin, a fatbin or PTX, on its own
    OBJECT = "object"
    ARCHIVE = "archive"
    LIBRARY = "library"
    PROGRAM = "program"
    WHEEL = "wheel"


class Linkage(NamedTuple):
    kind: Kind
    has_device_code: bool = False
    names: bytes = b""  # of its symbols and its libraries, with a zero after each
    machine: int = 0


def kind_of(path: str) -> Kind | None:
    """None for a file that no compiler or linker wrote."""
    found = linkage_of(path, with_names=False)
    return found.kind if found else None


def linkage_of(path: str, with_names: bool = True) -> Linkage | None:
    """None for a file that no compiler or linker wrote, or that cannot be read."""
    with suppress(OSError, CorruptError, UnreadError), open(path, "rb") as stream:
        source = File(path, stream).whole()
        head = source.head(len(ar.MAGIC))
        if head.startswith(elf.MAGIC):
            return _of_elf(source, with_names)
        if head == ar.MAGIC:
            parts = list(_of_members(source)) if with_names else []
            names = b"".join(part.names for part in parts)
            return Linkage(Kind.ARCHIVE, any(part.has_device_code for part in parts), names)
        if head.startswith(fatbin.MAGIC) or path.endswith(".ptx"):
            return Linkage(Kind.IMAGE, has_device_code=True)
        if head.startswith(b"PK") and path.endswith(".whl"):
            return Linkage(Kind.WHEEL)
    return None


def source_stems(path: str) -> set[str]:
    """The names of a built file's sources, up to their first dot. A file that was stripped has none."""
    names = []
    with suppress(OSError, CorruptError, UnreadError), open(path, "rb") as stream:
        whole = File(path, stream).whole()
        for part in ar.members(whole) if whole.head(len(ar.MAGIC)) == ar.MAGIC else [whole]:
            if part.head(len(elf.MAGIC)) == elf.MAGIC:
                tables = (each for each in elf.sections_of(part, elf.header_of(part)) if each.name == b".strtab")
                names += [name for table in tables for name in re.findall(_SOURCE_NAME, table.data.all("the names"))]
    return set(map(os.fsdecode, names))


def _of_members(archive: Source) -> Iterator[Linkage]:
    for member in ar.members(archive):
        if member.head(len(elf.MAGIC)) == elf.MAGIC:
            yield _of_elf(member, with_names=True)


def _of_elf(source: Source, with_names: bool) -> Linkage:
    header = elf.header_of(source)
    if header.machine == elf.CUDA_MACHINE:
        return Linkage(Kind.IMAGE, has_device_code=True)
    sections = elf.sections_of(source, header)
    present = {section.name for section in sections}
    if header.kind == elf.OBJECT:
        kind = Kind.OBJECT
    elif header.kind == _PROGRAM or b".interp" in present:
        kind = Kind.PROGRAM
    else:
        kind = Kind.LIBRARY
    tables = _NAMES_IN_AN_OBJECT if kind == Kind.OBJECT else b".dynstr"
    wanted = [section for section in sections if with_names and section.name.startswith(tables)]
    names = b"".join(section.data.all("the names") for section in wanted)
    return Linkage(kind, not present.isdisjoint(_DEVICE_CODE), names, header.machine)
