"""A fleet: its kinds of machine, and the GPU nodes that could not be told."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from ..cuda import catalog, models
from ..cuda.drivers import Driver, parse_driver
from ..cuda.machines import Gpu, Machine
from ..cuda.targets import Arch
from ..diagnostics import ArchselError, Diagnostic, note
from ..spec.numbers import parse_number
from ..text import listed

MAX_BYTES = 256 << 20  # of one source
CLIENT_TIMEOUT = 60.0


class Sighting(NamedTuple):
    """GPUs of one model on one node."""

    node: str
    text: str  # what the source says of them
    gpu: Gpu | None
    driver: Driver | None = None
    gpus: int = 1
    are_slices: bool = False  # of MIG, and nothing says how many cards they are cut from


class Read(NamedTuple):
    sightings: Sequence[Sighting]
    notes: Sequence[Diagnostic] = ()


class Kind(NamedTuple):
    machine: Machine
    gpus: int
    nodes: list[str]


class Fleet(NamedTuple):
    kinds: list[Kind]
    unknown: list[Sighting]
    notes: list[Diagnostic]

    @classmethod
    def of(cls, reads: Sequence[Read]) -> Fleet:
        groups: dict[tuple[Gpu, Driver | None], list[Sighting]] = defaultdict(list)
        unknown = []
        for sighting in chain.from_iterable(read.sightings for read in reads):
            if sighting.gpu:
                groups[sighting.gpu, sighting.driver].append(sighting)
            else:
                unknown.append(sighting)
        kinds = []
        for key, group in groups.items():
            nodes = dict.fromkeys(each.node for each in group if each.node)
            kinds.append(Kind(Machine(*key), sum(each.gpus for each in group), list(nodes)))
        kinds.sort(key=lambda kind: (kind.machine.gpu, kind.machine.driver or ()))
        notes = [remark for read in reads for remark in read.notes]
        if sliced := [each.node for group in groups.values() for each in group if each.are_slices]:
            message = f"the count for {listed(dict.fromkeys(sliced), 3)} is of MIG slices, and not of whole GPUs"
            notes.append(note("mig-slices", message))
        return cls(kinds, unknown, notes)

    @property
    def machines(self) -> list[Machine]:
        return [kind.machine for kind in self.kinds]


def places_of(headings: Sequence[Sequence[str]], header: Sequence[str]) -> tuple[int, ...]:
    """Where each column stands, under the first of its names that is there; else -1."""
    found = ([header.index(name) for name in names if name in header] for names in headings)
    return tuple(places[0] if places else -1 for places in found)


def passed_over(nodes: Sequence[str]) -> list[Diagnostic]:
    return [note("other-gpu", f"passed over {listed(nodes)}, whose GPUs are not NVIDIA's")] if nodes else []


@cache
def identified(name: str, capability: str) -> Gpu | None:
    """A reported capability beats the name, which then only labels the GPU."""
    model = models.only_one(models.candidates(name))
    arch = parse_number(capability.replace(",", "."))
    if not arch or not (Arch(arch.number) in catalog.ARCHS or arch.number > catalog.CAPABILITIES[-1]):
        return model
    return model if model and model.capability == arch.number else Gpu(arch.number, name)


@cache
def driver_in(text: str) -> Driver | None:
    try:
        return parse_driver(text.replace(",", "."))
    except ArchselError:
        return None
