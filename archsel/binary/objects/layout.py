"""Where a file keeps its GPU code, whatever its format."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from .. import fatbin
from ..container import Container
from ..source import Source

WRAPPER_ADDRESS = 8  # the pointer's offset in a wrapper

_WRAPPER = rb"\xb1\x43\x62\x46[\x01\x02]\0\0\0.{8}"
_VERSION_AND_ADDRESS = struct.Struct("<4xIQ")
_DEVICE_LINKED = 2


class Layout(NamedTuple):
    registered: Iterable[Container] = ()  # what the CUDA runtime hands to the driver, read as it is iterated
    data: Sequence[Source] = ()  # where any other GPU code may lie
    uses_torch: bool = False
    loose: Container | None = None  # the file is one bare image


Reader = Callable[[Source], Layout]


class FatbinSection(NamedTuple):
    address: int
    data: Source
    relocatable: bool


class Wrapper(NamedTuple):
    """A file registers each container through one of these."""

    offset: int
    device_linked: bool
    address: int


def wrappers_in(section: Source) -> Iterator[Wrapper]:
    for match in re.finditer(_WRAPPER, section.all("the container list"), re.DOTALL):
        version, address = _VERSION_AND_ADDRESS.unpack(match[0])
        yield Wrapper(match.start(), version == _DEVICE_LINKED, address)


def registered(sections: Sequence[FatbinSection], wrappers: Sequence[Wrapper], linked: bool) -> Iterator[Container]:
    """Until it is `linked` a file has no addresses; but a device link's object holds only that one container."""
    device_links = {wrapper.address for wrapper in wrappers if wrapper.device_linked}
    awaited = {wrapper.address for wrapper in wrappers} if linked else set()
    for section in sections:
        for container in fatbin.containers(section.data):
            address = section.address + container.extent.start - section.data.start
            awaited.discard(address)
            container.relocatable = section.relocatable
            container.device_linked = (
                address in device_links if linked else bool(device_links and not section.relocatable)
            )
            yield container
    for section in sections:
        if any(0 <= address - section.address < section.data.size for address in awaited):
            raise section.data.corrupt("a container that the file registers is missing")
