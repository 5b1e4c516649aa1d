"""The libraries that a file needs from the loader, and where it has them looked for."""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from typing import NamedTuple

from . import elf
from .source import CorruptError, Source, UnreadError

_ENTRY = struct.Struct("<qQ")
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29
_LONGEST_PATH = 1 << 14

Sections = dict[bytes, Source]


class Dynamic(NamedTuple):
    machine: int
    needed: list[str]
    rpath: list[str]  # searched before LD_LIBRARY_PATH, also for the libraries of its libraries
    runpath: list[str]  # searched after it. A file that has one has no RPATH, its own or inherited
    soname: str


def needed_libraries(sections: Sections) -> list[str]:
    return _strings(sections, _NEEDED)


def is_torchs(library: str) -> bool:
    return library.startswith(("libtorch.", "libtorch_cpu", "libtorch_cuda", "libtorch_python", "libc10", "libcaffe2"))


def dynamic_of(path: str) -> Dynamic | None:
    """Read what the loader reads. None for what is no sound ELF file."""
    with suppress(OSError, CorruptError, UnreadError), elf.opened(path) as (machine, sections):
        runpath = _folders(_strings(sections, _RUNPATH), path)
        rpath = [] if runpath else _folders(_strings(sections, _RPATH), path)
        return Dynamic(machine, needed_libraries(sections), rpath, runpath, "".join(_strings(sections, _SONAME)))
    return None


def _strings(sections: Sections, tag: int) -> list[str]:
    if b".dynamic" not in sections or b".dynstr" not in sections:
        return []
    offsets = (value for kind, value in sections[b".dynamic"].rows(_ENTRY, "the libraries") if kind == tag)
    return [os.fsdecode(sections[b".dynstr"].head(_LONGEST_PATH, offset).partition(b"\0")[0]) for offset in offsets]


def _folders(lists: list[str], path: str) -> list[str]:
    """The folders that these lists name. A link's $ORIGIN is its own folder, or its target's if that is loaded."""
    origins = dict.fromkeys(map(os.path.dirname, [os.path.abspath(path), os.path.realpath(path)]))
    named = [folder.replace("${ORIGIN}", "$ORIGIN") for folder in ":".join(lists).split(":") if folder]
    return [folder.replace("$ORIGIN", origin) for origin in origins for folder in named]
