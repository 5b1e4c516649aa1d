"""Judges a binary container by container. Neither the union of its targets nor their overlap predicts the driver."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from ..cuda import coverage
from ..cuda.coverage import Outcome
from ..cuda.drivers import Driver
from ..cuda.targets import Target
from .fatbin import Container

_LARGEST_STUB = 16 << 10


class FileOutcome(NamedTuple):
    verdict: str
    target: Target | None
    reason: str = ""
    failing: int = 0  # containers with kernels that cannot run; counted only when the verdict is partial
    has: tuple[Target, ...] = ()  # in the containers that decide the verdict


class _Unit(NamedTuple):
    outcome: Outcome
    container: Container


def any_kernels(containers: Iterable[Container]) -> bool:
    return any(container.has_kernels for container in sorted(containers, key=lambda container: container.cost))


def more_than_stubs(containers: Sequence[Container]) -> bool:
    """Enough for a listing, where no verdict hangs on it: only a file of small containers is looked into."""
    sizes = (entry.full_size for container in containers for entry in container.entries)
    return max(sizes, default=0) > _LARGEST_STUB or any_kernels(containers)


def judge(containers: Sequence[Container], capability: int, driver: Driver | None) -> FileOutcome:
    """For a file that has kernels."""
    alike: dict[Outcome, list[_Unit]] = defaultdict(list)
    for unit in _units(containers, capability, driver):
        alike[unit.outcome].append(unit)
    real = {
        outcome: units
        for outcome, units in sorted(alike.items(), key=lambda item: (_rank(item[0]), -len(item[1])))
        if any_kernels(unit.container for unit in units)
    }
    worst, best = next(iter(real)), max(real, key=_rank)
    deciding = [unit.container for outcome, units in real.items() if outcome.verdict == worst.verdict for unit in units]
    has = tuple(sorted(held(deciding)))
    if worst.verdict != "none" or best.verdict == "none":
        return FileOutcome(*worst, has=has)
    return FileOutcome("partial", best.target, worst.reason, sum(container.has_kernels for container in deciding), has)


def _rank(outcome: Outcome) -> int:
    return coverage.VERDICTS.index(outcome.verdict)


def _units(containers: Sequence[Container], capability: int, driver: Driver | None) -> list[_Unit]:
    outcome_of = cache(partial(coverage.judge, capability=capability, driver=driver))
    units = [_Unit(outcome_of(container.images), container) for container in containers]
    parts = [unit for unit in units if unit.container.relocatable]
    links = [unit for unit in units if unit.container.device_linked]
    if not parts or not links:
        return units
    others = [unit for unit in units if not unit.container.relocatable and not unit.container.device_linked]
    links = [link for link in links if link.container.has_kernels]
    relinked = min((part.outcome for part in parts), key=_rank)
    if relinked.verdict != "none":
        # The driver links the relocatable containers itself.
        better = [link._replace(outcome=max(link.outcome, relinked, key=_rank)) for link in links]
        return others + (better or [part._replace(outcome=relinked) for part in parts])
    if links and all(link.outcome.verdict != "none" for link in links):
        return others + links
    # It links those that fit, so their kernels may still run; a device function alone is no support.
    return (
        others
        + links
        + [p for p in parts if p.outcome.verdict == "none" or p.container.has_function(kernels_only=True)]
    )


def held(containers: Sequence[Container]) -> set[Target]:
    """The targets of those with kernels, from one look for each different set of targets."""
    alike = defaultdict(list)
    for container in containers:
        alike[container.images].append(container)
    return {image.target for images, group in alike.items() if any_kernels(group) for image in images}


def shortfall(containers: Sequence[Container], required: Iterable[Target]) -> tuple[list[Target], list[Target]]:
    """The required targets that no container with kernels holds, and those that only some hold."""
    missing, patchy = [], []
    for target in required:
        holders: dict[bool, list[Container]] = {True: [], False: []}
        for container in containers:
            holders[any(_same(image.target, target) for image in container.images)].append(container)
        if not any_kernels(holders[True]):
            missing.append(target)
        elif any_kernels(c for c in holders[False] if not c.device_linked and not c.relocatable):
            patchy.append(target)
    return missing, patchy


def _same(found: Target, wanted: Target) -> bool:
    alike = (found.is_ptx, found.arch.suffix) == (wanted.is_ptx, wanted.arch.suffix)
    return alike and coverage.same_gpu(found.arch.number, wanted.arch.number)
