"""Linux: shared libraries, programs, objects and bare cubins."""

from __future__ import annotations

import struct

from .. import dynamic, elf, pool
from ..source import Source, UnreadError
from .layout import WRAPPER_ADDRESS, FatbinSection, Layout, Wrapper, registered, wrappers_in

_RELOCATABLE = {b".nv_fatbin": False, b"__nv_relfatbin": True}
_NOT_DATA = (*_RELOCATABLE, b".debug", b".zdebug", b".eh_frame", b".gcc_except_table", b".got")
_RELOCATION = struct.Struct("<Q8xq")


def read(source: Source) -> Layout:
    header = elf.header_of(source)
    if header.machine == elf.CUDA_MACHINE:
        if not (cubin := pool.cubin(source)):
            raise UnreadError("a cubin that names no architecture")
        return Layout(loose=cubin)
    sections = elf.sections_of(source, header)
    fatbins = [FatbinSection(s.address, s.data, _RELOCATABLE[s.name]) for s in sections if s.name in _RELOCATABLE]
    loaded = (s for s in sections if s.kind == elf.PROGRAM_DATA and not s.executable)
    data = [section.data for section in loaded if not section.name.startswith(_NOT_DATA)]
    if sum(part.size for part in data) > source.size:
        raise source.corrupt("its sections overlap")
    wrappers = _wrappers(sections, need_addresses=any(section.relocatable for section in fatbins))
    return Layout(registered(fatbins, wrappers, linked=header.kind != elf.OBJECT), data, _needs_torch(sections))


def _wrappers(sections: list[elf.Section], need_addresses: bool) -> list[Wrapper]:
    by_slot = {
        section.address + wrapper.offset + WRAPPER_ADDRESS: wrapper
        for section in sections
        if section.name == b".nvFatBinSegment"
        for wrapper in wrappers_in(section.data)
    }
    if need_addresses and not all(wrapper.address for wrapper in by_slot.values()):
        # Some linkers leave zeros in the file, and the pointers to the loader.
        for section in sections:
            for slot, address in section.data.rows(_RELOCATION, "a table") if section.name == b".rela.dyn" else ():
                if slot in by_slot:
                    by_slot[slot] = by_slot[slot]._replace(address=address)
    return list(by_slot.values())


def _needs_torch(sections: list[elf.Section]) -> bool:
    return any(map(dynamic.is_torchs, dynamic.needed_libraries({section.name: section.data for section in sections})))
