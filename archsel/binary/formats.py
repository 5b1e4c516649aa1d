"""Finds the containers in an ELF file, a static archive or a bare fatbin."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from . import elf, fatbin
from .fatbin import Container
from .source import CorruptError, Source, UnreadError

ARCHIVE = b"!<arch>\n"
READABLE = (elf.MAGIC, fatbin.MAGIC, ARCHIVE)

_MEMBER = struct.Struct("16s32x10s2s")
_WRAPPER = struct.Struct("<4xIQ8x")  # in .nvFatBinSegment: a version, and a container's address
_DEVICE_LINKED = 2


def containers(source: Source) -> list[Container]:
    head = source.read(0, min(source.size, len(ARCHIVE)), "the file")
    if head == ARCHIVE:
        return _in_archive(source)
    return list(fatbin.containers(source)) if head.startswith(fatbin.MAGIC) else _in_elf(source)


def _in_elf(source: Source) -> list[Container]:
    file = elf.Elf(source)
    if file.machine == elf.CUDA_MACHINE:
        raise UnreadError("a bare cubin")
    found, by_address, spans = [], {}, []
    for name in (b".nv_fatbin", b"__nv_relfatbin"):
        for section in file.named(name):
            spans.append(range(section.address, section.address + section.data.size))
            for container in fatbin.containers(section.data):
                container.relocatable = name == b"__nv_relfatbin"
                by_address[section.address + container.start - section.data.start] = container
                found.append(container)
    for version, address in _wrappers(file, any(container.relocatable for container in found)):
        if not found:
            raise UnreadError("an ELF file whose GPU code lies outside the usual sections")
        if file.kind == elf.OBJECT:  # it has no addresses yet; a device link's object holds one container
            found[0].device_linked |= version == _DEVICE_LINKED and not found[0].relocatable
        elif address in by_address:
            by_address[address].device_linked = version == _DEVICE_LINKED
        elif any(address in span for span in spans):
            raise CorruptError("a container that the file registers is missing")
    return found


def _wrappers(file: elf.Elf, need_addresses: bool) -> Iterator[tuple[int, int]]:
    for section in file.named(b".nvFatBinSegment"):
        rows = list(section.data.rows(_WRAPPER, "the container list"))
        slots = [section.address + index * _WRAPPER.size + 8 for index in range(len(rows))]
        late = file.relocated(set(slots)) if need_addresses and not all(address for _, address in rows) else {}
        yield from ((version, late.get(slot, address)) for slot, (version, address) in zip(slots, rows, strict=True))


def _in_archive(source: Source) -> list[Container]:
    found: list[Container] = []
    offset = len(ARCHIVE)
    while offset < source.size:
        name, size, end = source.unpack(_MEMBER, offset, "an archive member's header")
        if end != b"`\n" or not size.strip().isdigit():
            raise CorruptError(f"the archive member at byte {offset} has a damaged header")
        member = source.part(offset + _MEMBER.size, int(size), "an archive member")
        if name.strip() == b"/" and offset == len(ARCHIVE):
            _check_index(member, source.size)
        elif name.strip() not in (b"/", b"//", b"/SYM64/"):
            head = member.read(0, min(member.size, 4), "an archive member")
            if head == elf.MAGIC:
                found += _in_elf(member)
            elif head == fatbin.MAGIC:
                found += fatbin.containers(member)
            else:
                raise UnreadError("an archive with members that are not ELF")
        offset += _MEMBER.size + member.size + member.size % 2
    return found


def _check_index(index: Source, archive_size: int) -> None:
    """Only the symbol index shows that an archive was cut between two members."""
    number = struct.Struct(">I")
    (count,) = index.unpack(number, 0, "the archive's index")
    offsets = index.part(number.size, count * number.size, "the archive's index").rows(number, "the archive's index")
    if any(offset >= archive_size for (offset,) in offsets):
        raise CorruptError("the archive's index names members past the end")
