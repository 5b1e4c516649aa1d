"""Finds code that a library loads for itself: containers, cubins and PTX, anywhere in its data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import zip_longest

from . import contents, elf, fatbin
from .container import BEFORE_13, CUBIN, PTX, Container, Entry
from .source import MAX_READ, CorruptError, Source, UnreadError

_CHUNK = 1 << 18  # which stays in the processor's cache while each magic number is looked for
_MOST_PARTS, _SMALLEST_PART = 32, 8 << 20
_AFTER_A_FIND = 256  # the next one is likely close by, and its inside needs no search


def sample(data: Source) -> Iterator[Container]:
    """From all its parts in turn. cuFFT sorts 23,000 containers by target, so that each is soon met."""
    step = max(_SMALLEST_PART, data.size // _MOST_PARTS + 1)
    parts = [search(data, start, start + step) for start in range(0, data.size, step)]
    return (found for turn in zip_longest(*parts) for found in turn if found)


def search(data: Source, offset: int = 0, stop: int | None = None) -> Iterator[Container]:
    """Bytes that only look like the start of something are passed over."""
    overlap, length = max(map(len, _READERS)) - 1, _CHUNK
    while offset < min(stop or data.size, data.size):
        chunk = data.head(length + overlap, offset)
        hits = (hit for each in _READERS for hit in _hits(chunk, each, length))
        for position, magic in sorted(hits):
            if found := _attempt(magic, data.rest(offset + position)):
                yield found
                offset, length = offset + position + found.extent.size, _AFTER_A_FIND
                break
        else:
            offset, length = offset + length, min(length * 4, _CHUNK)


def cubin(source: Source) -> Container | None:
    header = elf.header_of(source)
    if header.machine != elf.CUDA_MACHINE:
        return None
    image = source.part(0, elf.cubin_size(source, header), "a cubin")
    inside = contents.of_cubin(image)
    if not inside.arch or inside.arch.number < 10:
        return None
    version = (1, header.abi_version) if header.abi_version > BEFORE_13[1] else BEFORE_13
    return Container(image, [Entry(CUBIN, inside.arch, version, image, 0, image.size, image, known=inside)])


def _ptx(source: Source) -> Container | None:
    """It ends at a NUL, as a C string does."""
    head = contents.ptx_head(source.head(4096))
    if not head:
        return None
    length = 1 << 14
    while b"\0" not in (text := source.head(length)) and length < min(source.size, MAX_READ):
        length *= 4
    text = text.partition(b"\0")[0]
    image, inside = source.part(0, len(text), "PTX"), contents.of_ptx(text)
    # With no function it is a template that a program fills in.
    entries = [Entry(PTX, head[1], head[0], image, 0, image.size, image, known=inside)] if inside.has_function else []
    return Container(image, entries)


_READERS: dict[bytes, Callable[[Source], Container | None]] = {
    fatbin.MAGIC + b"\x01\x00\x10\x00": lambda source: fatbin.container_at(source, 0),
    elf.MAGIC + b"\x02\x01\x01": cubin,
    b".version ": _ptx,
}


def _hits(chunk: bytes, magic: bytes, length: int) -> Iterator[tuple[int, bytes]]:
    position = chunk.find(magic)
    while 0 <= position < length:
        yield position, magic
        position = chunk.find(magic, position + 1)


def _attempt(magic: bytes, source: Source) -> Container | None:
    if not magic.startswith(fatbin.MAGIC):
        source.file.count_image()
    try:
        return _READERS[magic](source)
    except (CorruptError, UnreadError):
        source.file.count_image()
        return None
