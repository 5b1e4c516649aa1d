"""Fatbin containers. NVIDIA does not document the layout; docs/architecture.md gives what is known of it."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ..cuda import drivers
from ..cuda.coverage import Image
from ..cuda.targets import Arch, Pair, Target
from ..diagnostics import ArchselError
from .elf import Elf
from .source import CorruptError, Source, UnreadError

MAGIC = b"\x50\xed\x55\xba"
MAX_IMAGES = 200_000  # in one file
MAX_OPENED = 32 << 20  # a larger image is no stub, and is taken to hold kernels

_CONTAINER = struct.Struct("<4sHHQ")
_ENTRY = struct.Struct("<H2xIQIIHHIIIQ8xQ")
_PAIR = struct.Struct("<II")
_PTX, _CUBIN, _LTO, _GROUP = 1, 2, 8, 0x100
_PREFIXES = {_PTX: "compute", _CUBIN: "sm", _LTO: "lto"}
_SPECIFIC, _FAMILY, _ZSTD, _LZ4 = 0x100000, 0x200000, 0x8000, 0x2000


class _Header(NamedTuple):
    kind: int
    size: int  # within a group: the image's offset in the group's payload
    payload_size: int
    compressed_size: int
    options: int
    minor: int
    major: int
    number: int
    name: int
    name_length: int
    flags: int
    full_size: int


class Entry(NamedTuple):
    kind: int
    arch: Arch
    version: Pair
    payload: Source
    compression: int
    full_size: int
    within: Pair | None = None  # offset and size in a group's payload

    @property
    def name(self) -> str:
        return f"{_PREFIXES[self.kind]}_{self.arch}"

    @property
    def cost(self) -> tuple[bool, int]:
        return (False, 0) if self.full_size > MAX_OPENED else (bool(self.compression), self.full_size)

    def has_function(self, kernels_only: bool) -> bool:
        if self.kind == _LTO or self.full_size > MAX_OPENED:
            return True
        data = self.payload.all("an image")
        image = Source.of_bytes(_decompressed(data, self.compression, self.full_size) if self.compression else data)
        image = image.part(*self.within, "an image in a group") if self.within else image
        if self.kind == _PTX:
            return bool(re.search(rb"\.entry\s" if kernels_only else rb"\.(entry|func)\s", image.all("an image")))
        try:
            return Elf(image).has_function(kernels_only)
        except UnreadError:
            return True  # a 32-bit cubin; better judged than passed over


class Container:
    """The images that were compiled from one source file, or made by one device link."""

    def __init__(self, start: int, entries: list[Entry]) -> None:
        self.start = start
        self.entries = [entry for entry in entries if entry.kind in _PREFIXES]
        self.unknown_kinds = {entry.kind for entry in entries} - set(_PREFIXES)
        self.relocatable = False
        self.device_linked = False

    @cached_property
    def images(self) -> frozenset[Image]:
        return frozenset(
            Image(Target(kind == _PTX, arch, arch), drivers.toolkit_of_ptx(version) if kind == _PTX else None)
            for kind, arch, version, *_ in self.entries
            if kind != _LTO
        )

    @property
    def cost(self) -> tuple[bool, int]:
        """Of finding out whether it has kernels."""
        return min((entry.cost for entry in self.entries), default=(False, 0))

    @cached_property
    def has_kernels(self) -> bool:
        """In relocatable code a device function counts too, since some other file's kernel needs it."""
        return self.has_function(kernels_only=not self.relocatable)

    def has_function(self, kernels_only: bool) -> bool:
        if not self.entries:
            return bool(self.unknown_kinds)
        # The cheapest image usually settles it. The largest has any kernel that is compiled for only some targets.
        cheapest = min(self.entries, key=lambda entry: entry.cost)
        largest = max(self.entries, key=lambda entry: (entry.kind == _CUBIN, entry.full_size))
        return any(entry.has_function(kernels_only) for entry in dict.fromkeys([cheapest, largest]))


def containers(source: Source) -> Iterator[Container]:
    """A run of containers, with zeros between them."""
    offset, step, images = 0, _CONTAINER.size, 0
    while offset < source.size:
        ahead = source.read(offset, min(step, source.size - offset), "a container")
        if padding := len(ahead) - len(ahead.lstrip(b"\0")):
            offset, step = offset + padding, 1 << 16 if padding == len(ahead) else _CONTAINER.size
            continue
        magic, _, header_size, size = source.unpack(_CONTAINER, offset, "a container")
        if magic != MAGIC or header_size < _CONTAINER.size:
            raise CorruptError(f"no fatbin container starts at byte {source.start + offset}")
        entries = []
        for entry in _entries(source.part(offset + header_size, size, "a container")):
            entries.append(entry)
            _check_count(images + len(entries))
        images += len(entries) or 1
        _check_count(images)
        yield Container(source.start + offset, entries)
        offset, step = offset + header_size + size, _CONTAINER.size


def _check_count(images: int) -> None:
    if images > MAX_IMAGES:
        raise CorruptError(f"it has more than {MAX_IMAGES:,} images, which is archsel's limit")


def _entries(body: Source) -> Iterator[Entry]:
    offset = 0
    while offset < body.size:
        header = _Header(*body.unpack(_ENTRY, offset, "an image's header"))
        if header.size < _ENTRY.size:
            raise CorruptError("an image's header is too short")
        payload = body.part(offset + header.size, header.payload_size, "an image")
        compression = header.flags & (_ZSTD | _LZ4)
        if compression:
            payload = payload.part(0, header.compressed_size, "a compressed image")
        stored = payload, compression, header.full_size if compression else payload.size
        if header.kind == _GROUP:
            for inner in _group(body.part(offset, header.size, "a group"), header.options):
                yield Entry(
                    inner.kind, _arch(inner), (inner.major, inner.minor), *stored, (inner.size, inner.payload_size)
                )
        else:
            yield Entry(header.kind, _arch(header), (header.major, header.minor), *stored)
        offset += header.size + header.payload_size


def _group(group: Source, table: int) -> Iterator[_Header]:
    """The headers of the images that `nvcc --concat` compressed together."""
    count, _ = group.unpack(_PAIR, table, "a group's table")
    offset = table + _PAIR.size
    for _ in range(count):
        header = _Header(*group.unpack(_ENTRY, offset, "a group's table"))
        ends = [_ENTRY.size]
        if header.name:
            ends.append(header.name + header.name_length + 1)
        if header.options:
            ends.append(sum(group.unpack(_PAIR, offset + header.options, "an image's options")) + 1)
        offset += -(-max(ends) // 8) * 8
        yield header


def _arch(header: _Header) -> Arch:
    if header.kind in _PREFIXES and not 10 <= header.number <= 999:
        raise CorruptError(f"an image claims the architecture {header.number}")
    return Arch(header.number, "a" if header.flags & _SPECIFIC else "f" if header.flags & _FAMILY else "")


def _decompressed(data: bytes, compression: int, size: int) -> bytes:
    try:
        import cramjam  # few answers hang on an image's contents
    except ImportError:
        raise ArchselError("no-decompressor", "the answer hangs on a compressed image", "pip install cramjam") from None
    buffer = bytearray(size)  # bounds what a damaged image can expand to
    try:
        if compression & _ZSTD:
            written = cramjam.zstd.decompress_into(data, buffer)
        else:
            written = cramjam.lz4.decompress_block_into(data, buffer, size)
    except (cramjam.DecompressionError, OSError) as error:
        raise CorruptError(f"an image does not decompress ({error})") from None
    return bytes(memoryview(buffer)[:written])
