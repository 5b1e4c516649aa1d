"""What a shared library needs from the loader, and what it gives."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from . import elf
from .source import CorruptError, File, Source, UnreadError

_ENTRY, _SYMBOL = struct.Struct("<qQ"), struct.Struct("<IBxH16x")
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29
_GLOBAL = 1
_LONGEST_PATH = 1 << 14

Sections = dict[bytes, Source]


class Dynamic(NamedTuple):
    machine: int
    needed: list[str]
    rpath: list[str]  # searched before LD_LIBRARY_PATH
    runpath: list[str]  # and after it


class Symbols(NamedTuple):
    given: frozenset[bytes] = frozenset()
    needed: frozenset[bytes] = frozenset()  # without the weak ones, which may stay undefined


def _strings(sections: Sections, tag: int) -> list[str]:
    if b".dynamic" not in sections or b".dynstr" not in sections:
        return []
    offsets = (value for kind, value in sections[b".dynamic"].rows(_ENTRY, "the libraries") if kind == tag)
    return [os.fsdecode(sections[b".dynstr"].head(_LONGEST_PATH, offset).partition(b"\0")[0]) for offset in offsets]


def needed_libraries(sections: Sections) -> list[str]:
    return _strings(sections, _NEEDED)


def is_torchs(library: str) -> bool:
    return library.startswith(("libtorch.", "libtorch_cpu", "libtorch_cuda", "libtorch_python", "libc10", "libcaffe2"))


def dynamic_of(path: str) -> Dynamic | None:
    """None for what is no sound ELF file."""
    with suppress(OSError, CorruptError, UnreadError), _opened(path) as (machine, sections):
        origin = os.path.dirname(os.path.realpath(path))
        rpath, runpath = (":".join(_strings(sections, tag)) for tag in (_RPATH, _RUNPATH))
        return Dynamic(machine, needed_libraries(sections), _folders(rpath, origin), _folders(runpath, origin))
    return None


def _folders(text: str, origin: str) -> list[str]:
    return [folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for folder in text.split(":") if folder]


def symbols_of(path: str) -> Symbols:
    with suppress(OSError, CorruptError, UnreadError, KeyError), _opened(path) as (_, sections):
        names = sections[b".dynstr"].all("the symbols' names")
        rows = list(sections[b".dynsym"].rows(_SYMBOL, "the symbols"))
        given = frozenset([names[at : names.find(0, at)] for at, _, section in rows if section])
        lacking = (at for at, info, section in rows if not section and info >> 4 == _GLOBAL)
        return Symbols(given, frozenset(names[at : names.find(0, at)] for at in lacking))
    return Symbols()


@contextmanager
def _opened(path: str) -> Iterator[tuple[int, Sections]]:
    if not os.path.isfile(path):  # a pipe would never answer
        raise FileNotFoundError(path)
    with open(path, "rb") as stream:
        source = File(path, stream).whole()
        header = elf.header_of(source)
        yield header.machine, {section.name: section.data for section in elf.sections_of(source, header)}
