"""Bytes at an offset, checked against the size, whether they lie in a file, in memory or in an archive."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from ..diagnostics import ArchselError

MAX_READ = 64 << 20
MAX_IMAGES = 200_000  # in one file

Packing = Callable[[int], float]  # for an offset in a member, how much of its archive comes before


class CorruptError(ArchselError):
    def __init__(self, path: str, what: object) -> None:
        super().__init__("corrupt-file", f"{path} is truncated or corrupt: {what}", "fetch or build it again")
        self.damage = what

    def __reduce__(self) -> tuple[Any, ...]:
        return ArchselError, self.args


class UnreadError(Exception):
    """A sound file in a format that archsel does not read."""


class File:
    """What all the parts of one open file share."""

    def __init__(self, path: str, stream: IO[bytes], packing: Packing | None = None) -> None:
        self.path, self.stream, self.packing = path, stream, packing
        self._images = 0

    def whole(self) -> Source:
        return Source(self, 0, self.stream.seek(0, 2))

    def count_image(self) -> None:
        self._images += 1
        if self._images > MAX_IMAGES:
            raise ArchselError("too-large", f"{self.path} has more than {MAX_IMAGES:,} images")


class Source(NamedTuple):
    file: File
    start: int
    size: int

    def corrupt(self, what: str) -> CorruptError:
        return CorruptError(self.file.path, what)

    def part(self, offset: int, length: int, what: str) -> Source:
        if offset < 0 or length < 0 or offset + length > self.size:
            raise self.corrupt(f"{what} runs past the end")
        return Source(self.file, self.start + offset, length)

    def rest(self, offset: int) -> Source:
        return self.part(offset, self.size - offset, "a part")

    def read(self, offset: int, length: int, what: str) -> bytes:
        if offset < 0 or length < 0 or offset + length > self.size:
            raise self.corrupt(f"{what} runs past the end")
        if length > MAX_READ:
            raise self.corrupt(f"{what} claims more than {MAX_READ >> 20} MB")
        self.file.stream.seek(self.start + offset)
        data = self.file.stream.read(length)
        if len(data) != length:
            raise self.corrupt(f"{what} is cut short")
        return data

    def head(self, most: int, offset: int = 0) -> bytes:
        return self.read(offset, min(most, self.size - offset), "the file")

    def all(self, what: str) -> bytes:
        return self.read(0, self.size, what)

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def rows(self, layout: struct.Struct, what: str) -> Iterator[tuple[Any, ...]]:
        return layout.iter_unpack(self.read(0, self.size - self.size % layout.size, what))

    @property
    def packed_size(self) -> float | None:
        """What these bytes take up in their archive."""
        packing = self.file.packing
        return packing(self.start + self.size) - packing(self.start) if packing else None
