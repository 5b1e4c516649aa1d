"""What a shared library needs from the loader, and what it gives."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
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


class Symbols:
    """Looked up as the loader does. A set of torch's 100,000 would take longer than all the rest of `doctor`."""

    def __init__(self, names: bytes = b"", table: bytes = b"", hashes: bytes = b"") -> None:
        self.names, self._table = names, table
        self._words = memoryview(hashes[: len(hashes) // 4 * 4]).cast("I")
        self._count, self._first, bloom_size = self._words[:3] if len(hashes) > 16 else (0, len(table), 0)
        self._buckets = 4 + 2 * bloom_size

    @cached_property
    def needed(self) -> frozenset[bytes]:
        """Without the weak ones, which may stay undefined."""
        rows = _SYMBOL.iter_unpack(self._unhashed)
        return frozenset(self._name(at) for at, info, section in rows if not section and info >> 4 == _GLOBAL)

    def gives(self, name: bytes) -> bool:
        if not self._count:
            return name in self._given
        code, words = _hash(name), self._words
        chains = self._buckets + self._count - self._first
        try:
            index = words[self._buckets + code % self._count]
            while index >= self._first:
                link = words[chains + index]
                if link | 1 == code | 1:
                    at, _, section = _SYMBOL.unpack_from(self._table, index * _SYMBOL.size)
                    if section and self._name(at) == name:
                        return True
                index = -1 if link & 1 else index + 1
        except (IndexError, struct.error):  # the table is damaged
            pass
        return False

    @cached_property
    def _given(self) -> frozenset[bytes]:
        """For a file with no GNU hash table."""
        return frozenset(self._name(at) for at, _, section in _SYMBOL.iter_unpack(self._unhashed) if section)

    @property
    def _unhashed(self) -> bytes:
        count = len(self._table) // _SYMBOL.size
        # A table that holds no symbol does not say where the others end.
        is_hashing = self._count and self._first > 1
        return self._table[: (min(self._first, count) if is_hashing else count) * _SYMBOL.size]

    def _name(self, at: int) -> bytes:
        return self.names[at : self.names.find(0, at)]


@lru_cache(maxsize=1 << 14)
def _hash(name: bytes) -> int:
    code = 5381
    for byte in name:
        code = (code * 33 + byte) & 0xFFFFFFFF
    return code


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
    with suppress(OSError, CorruptError, UnreadError), _opened(path) as (_, sections):
        parts = (sections[name] for name in (b".dynstr", b".dynsym", b".gnu.hash") if name in sections)
        return Symbols(*(part.all("the symbols") for part in parts))
    return Symbols()


@contextmanager
def _opened(path: str) -> Iterator[tuple[int, Sections]]:
    if not os.path.isfile(path):  # a pipe would never answer
        raise FileNotFoundError(path)
    with open(path, "rb") as stream:
        source = File(path, stream).whole()
        header = elf.header_of(source)
        yield header.machine, {section.name: section.data for section in elf.sections_of(source, header)}
