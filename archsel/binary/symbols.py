"""The symbols that a shared library needs and gives, and their versions."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from . import elf
from .source import CorruptError, UnreadError

_SYMBOL = struct.Struct("<IBxH16x")
_NEEDED_FILE, _NEEDED_VERSION = struct.Struct("<2xHIII"), struct.Struct("<4xHHII")
_DEFINED_VERSION, _WORD = struct.Struct("<4xH6xII"), struct.Struct("<I")
_GLOBAL, _WEAK_VERSION, _NO_VERSION, _INDEX_BITS = 1, 2, 1, 0x7FFF
_SECTIONS = (b".dynstr", b".dynsym", b".gnu.hash", b".gnu.version", b".gnu.version_r", b".gnu.version_d")


class Version(NamedTuple):
    library: str
    name: bytes


class Symbols:
    """Looked up as the loader does. A set of torch's 100,000 would take longer than all the rest of `doctor`."""

    def __init__(self, sections: Mapping[bytes, bytes]) -> None:
        parts = (sections.get(name, b"") for name in _SECTIONS)
        self.names, self._table, hashes, self._indexes, self._needs, self._definitions = parts
        self._words = memoryview(hashes[: len(hashes) // 4 * 4]).cast("I")
        self._count, self._first, bloom_size = self._words[:3] if len(hashes) > 16 else (0, len(self._table), 0)
        self._buckets = 4 + 2 * bloom_size

    @cached_property
    def needed(self) -> dict[bytes, Version | None]:
        """Each undefined symbol and its version, but for the weak ones, which may stay undefined."""
        found = {}
        for index, (at, info, section) in enumerate(_SYMBOL.iter_unpack(self._unhashed)):
            if not section and info >> 4 == _GLOBAL:
                found[self._name(at)] = self.needed_versions.get(self._version_index(index))
        return found

    @cached_property
    def needed_versions(self) -> dict[int, Version]:
        """The versions that its libraries must define, by their index in this file."""
        found = {}
        for start, (_, library, first, _) in _chain(self._needs, 0, _NEEDED_FILE):
            for _, (flags, index, name, _) in _chain(self._needs, start + first, _NEEDED_VERSION):
                if not flags & _WEAK_VERSION:
                    found[index] = Version(self._name(library).decode(errors="replace"), self._name(name))
        return found

    def lacks_version(self, name: bytes) -> bool:
        """Whether the loader would refuse it for want of this version. It takes a library that has none at all."""
        return bool(self._defined_versions) and name not in self._defined_versions.values()

    def gives(self, name: bytes, version: Version | None = None) -> bool:
        for index in self._definitions_of(name):
            own = self._version_index(index)
            if not version or own <= _NO_VERSION or self._defined_versions.get(own, version.name) == version.name:
                return True
        return False

    def _definitions_of(self, name: bytes) -> Iterator[int]:
        if not self._count:
            yield from self._given.get(name, ())
            return
        code, words = _hash(name), self._words
        chains = self._buckets + self._count - self._first
        with suppress(IndexError, struct.error):  # the table is damaged
            index = words[self._buckets + code % self._count]
            while index >= self._first:
                link = words[chains + index]
                if link | 1 == code | 1:
                    at, _, section = _SYMBOL.unpack_from(self._table, index * _SYMBOL.size)
                    if section and self._name(at) == name:
                        yield index
                index = -1 if link & 1 else index + 1

    @cached_property
    def _given(self) -> dict[bytes, list[int]]:
        """The definitions of a file with no GNU hash table."""
        found: dict[bytes, list[int]] = {}
        for index, (at, _, section) in enumerate(_SYMBOL.iter_unpack(self._unhashed)):
            if section:
                found.setdefault(self._name(at), []).append(index)
        return found

    @cached_property
    def _defined_versions(self) -> dict[int, bytes]:
        found = {}
        for start, (index, first, _) in _chain(self._definitions, 0, _DEFINED_VERSION):
            with suppress(struct.error):
                found[index] = self._name(*_WORD.unpack_from(self._definitions, start + first))
        return found

    @property
    def _unhashed(self) -> bytes:
        count = len(self._table) // _SYMBOL.size
        # A table that holds no symbol does not say where the others end.
        is_hashing = self._count and self._first > 1
        return self._table[: (min(self._first, count) if is_hashing else count) * _SYMBOL.size]

    def _version_index(self, symbol: int) -> int:
        return int.from_bytes(self._indexes[2 * symbol : 2 * symbol + 2], "little") & _INDEX_BITS

    def _name(self, at: int) -> bytes:
        return self.names[at : self.names.find(0, at)]


def symbols_of(path: str) -> Symbols:
    """Read a file's symbols. What is no sound ELF file has none."""
    with suppress(OSError, CorruptError, UnreadError), elf.opened(path) as (_, sections):
        return Symbols({name: sections[name].all("the symbols") for name in _SECTIONS if name in sections})
    return Symbols({})


def _chain(section: bytes, start: int, layout: struct.Struct) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield the place and fields of each entry in a list whose last field is the distance to the next."""
    while start + layout.size <= len(section):
        fields = layout.unpack_from(section, start)
        yield start, fields
        if not fields[-1]:
            return
        start += fields[-1]


@lru_cache(maxsize=1 << 14)
def _hash(name: bytes) -> int:
    code = 5381
    for byte in name:
        code = (code * 33 + byte) & 0xFFFFFFFF
    return code
