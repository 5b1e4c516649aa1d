"""Bytes at an offset, checked against the size, whether they lie in a file, in memory or in a wheel."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

MAX_READ = 64 << 20


class CorruptError(Exception):
    """Says what is wrong; the scanner adds the file's name."""


class UnreadError(Exception):
    """A sound file in a format that archsel does not read."""


class Source(NamedTuple):
    fetch: Callable[[int, int], bytes]
    start: int
    size: int

    @classmethod
    def of_file(cls, file: IO[bytes]) -> Source:
        def fetch(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        return cls(fetch, 0, file.seek(0, 2))

    @classmethod
    def of_bytes(cls, data: bytes) -> Source:
        return cls(lambda offset, length: data[offset : offset + length], 0, len(data))

    def part(self, offset: int, length: int, what: str) -> Source:
        if offset < 0 or length < 0 or offset + length > self.size:
            raise CorruptError(f"{what} runs past the end")
        return Source(self.fetch, self.start + offset, length)

    def read(self, offset: int, length: int, what: str) -> bytes:
        part = self.part(offset, length, what)
        if length > MAX_READ:
            raise CorruptError(f"{what} claims more than {MAX_READ >> 20} MB")
        data = self.fetch(part.start, length)
        if len(data) != length:
            raise CorruptError(f"{what} is cut short")
        return data

    def all(self, what: str) -> bytes:
        return self.read(0, self.size, what)

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def rows(self, layout: struct.Struct, what: str) -> Iterator[tuple[Any, ...]]:
        return layout.iter_unpack(self.read(0, self.size - self.size % layout.size, what))
