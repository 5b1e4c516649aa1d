"""Random access to a wheel's member, with one pass of decompression, little memory and no file on disk."""

from __future__ import annotations

import contextlib
import struct
import zipfile
import zlib

from . import fatbin
from .source import CorruptError, Source, UnreadError

_LOCAL_HEADER = struct.Struct("<26xHH")
_BLOCK = 256 << 10
_INPUT = 32 << 10
_CHECKPOINTS = 256  # of about 70 KB each
_REMEMBERED_READ, _REMEMBERED_READS = 256, 200_000


def member(wheel: Source, info: zipfile.ZipInfo) -> Source:
    """ELF keeps its section table at the end, so the containers' headers are remembered on the way there."""
    if info.compress_type not in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
        raise UnreadError("a member that is neither deflated nor stored")
    start = info.header_offset + _LOCAL_HEADER.size + sum(wheel.unpack(_LOCAL_HEADER, info.header_offset, "a header"))
    stream = _Stream(wheel.part(start, info.compress_size, "the member"), info)
    source = Source(stream.fetch, 0, info.file_size)
    offset = 0
    while offset < source.size:
        index, within = divmod(offset, _BLOCK)
        hit = stream.block(index).find(fatbin.MAGIC, within)
        if hit < 0:
            offset = (index + 1) * _BLOCK
            continue
        offset = index * _BLOCK + hit
        with contextlib.suppress(CorruptError):  # only a guess so far; the section table decides
            for _ in fatbin.containers(source.part(offset, source.size - offset, "")):
                pass
        offset = max(offset + 1, stream.furthest)
    stream.check()
    return source


class _Stream:
    def __init__(self, stored: Source, info: zipfile.ZipInfo) -> None:
        self.stored, self.info = stored, info
        self.stride = max(2, info.file_size // _BLOCK // _CHECKPOINTS + 1)
        self.inflater, self.consumed, self.next_block = zlib.decompressobj(-15), 0, 0
        self.checkpoints = [(self.inflater.copy(), 0)]
        self.recent: dict[int, bytes] = {}
        self.remembered: dict[tuple[int, int], bytes] = {}
        self.crc = self.blocks_seen = self.furthest = 0

    def fetch(self, offset: int, length: int) -> bytes:
        if (offset, length) in self.remembered:
            return self.remembered[offset, length]
        blocks = range(offset // _BLOCK, (offset + length - 1) // _BLOCK + 1)
        data = b"".join(self.block(i)[max(0, offset - i * _BLOCK) : offset + length - i * _BLOCK] for i in blocks)
        self.furthest = max(self.furthest, offset)
        if length <= _REMEMBERED_READ and len(self.remembered) < _REMEMBERED_READS:
            self.remembered[offset, length] = data
        return data

    def block(self, index: int) -> bytes:
        if index in self.recent:
            return self.recent[index]
        nearest = min(index // self.stride, len(self.checkpoints) - 1)
        if not nearest * self.stride <= self.next_block <= index:
            inflater, self.consumed = self.checkpoints[nearest]
            self.inflater, self.next_block = inflater.copy(), nearest * self.stride
        while self.next_block <= index:
            data = self._next(min(_BLOCK, self.info.file_size - self.next_block * _BLOCK))
            if self.next_block == self.blocks_seen:
                self.crc, self.blocks_seen = zlib.crc32(data, self.crc), self.blocks_seen + 1
            self.recent = {**dict(list(self.recent.items())[-3:]), self.next_block: data}
            self.next_block += 1
            if self.next_block == len(self.checkpoints) * self.stride:
                self.checkpoints.append((self.inflater.copy(), self.consumed))
        return data

    def _next(self, wanted: int) -> bytes:
        if self.info.compress_type == zipfile.ZIP_STORED:
            return self.stored.read(self.next_block * _BLOCK, wanted, "the member")
        pieces = []
        while wanted:
            feed = self.stored.read(self.consumed, min(_INPUT, self.stored.size - self.consumed), "the member")
            piece = self.inflater.decompress(feed, wanted)
            if not piece and (not feed or self.inflater.eof):
                raise zipfile.BadZipFile("its compressed data ends early")
            self.consumed += len(feed) - len(self.inflater.unconsumed_tail)
            pieces.append(piece)
            wanted -= len(piece)
        return b"".join(pieces)

    def check(self) -> None:
        self.block((self.info.file_size - 1) // _BLOCK)
        if self.crc != self.info.CRC:
            raise CorruptError("its checksum is wrong")
