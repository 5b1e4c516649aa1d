"""What to build, and with which toolkits, so that some machines are served."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

from ..cuda import catalog, coverage, drivers
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.targets import Arch, Pair, Target, Toolkit, machine_code, ptx
from .picks import merged


class Rebuild(NamedTuple):
    targets: tuple[Target, ...]
    releases: tuple[Pair, ...]  # each builds exactly those targets


def rebuild(
    targets: Iterable[Target], machines: Collection[Machine], level: Verdict, current: Pair | None = None
) -> Rebuild | None:
    """Adds machine code for the first machine, and for any other that would not reach `level`.

    Of the toolkits that then serve every machine on its driver, it takes those that keep the most of `targets`.
    """
    # Names and exact versions make no difference, and a matrix asks this thousands of times.
    return _rebuild(frozenset(targets), tuple(dict.fromkeys(map(_essence, machines))), level, current)


def window(machines: Collection[Machine]) -> list[Pair]:
    """The toolkits whose machine code runs on every one of these."""
    return [release for release in catalog.RELEASES if all(native_target(machine, release) for machine in machines)]


def native_target(machine: Machine, release: Pair) -> Target | None:
    """The machine's own capability, if that toolkit builds it and the machine's driver loads it."""
    toolkit = catalog.TOOLKITS[release]
    own = machine_code(catalog.renumbered(Arch(machine.capability), toolkit))
    return own if own.arch in toolkit.archs and coverage.verdict_of([own], release, machine) == Verdict.NATIVE else None


def _essence(machine: Machine) -> Machine:
    driver = machine.driver
    if driver and driver.meets(drivers.for_code(False, (11, 1))) and driver.branch == driver.cuda:
        driver = drivers.Driver(driver.cuda)
    return Machine(machine.gpu._replace(name=""), driver, machine.seen)


@cache
def _rebuild(
    targets: frozenset[Target], machines: tuple[Machine, ...], level: Verdict, current: Pair | None
) -> Rebuild | None:
    options: dict[tuple[Target, ...], list[Pair]] = {}
    for release in catalog.RELEASES:
        if built := _serving(targets, machines, level, release):
            options.setdefault(built, []).append(release)

    def merit(built: tuple[Target, ...]) -> tuple[int, int, int, bool, Pair]:
        lost, slowed = coverage.losses(targets, built)
        return -len(lost), -len(slowed), -len(set(built) - targets), current in options[built], options[built][-1]

    best = max(options, key=merit, default=None)
    return Rebuild(best, _unbroken(options[best], current)) if best else None


def _serving(
    targets: frozenset[Target], machines: tuple[Machine, ...], level: Verdict, release: Pair
) -> tuple[Target, ...] | None:
    if not native_target(machines[0], release):
        return None
    built = list(_buildable(targets, release))
    for machine in machines:
        if coverage.verdict_of(built, release, machine) < (Verdict.NATIVE if machine == machines[0] else level):
            if not (own := native_target(machine, release)):
                return None
            built.append(own)
    return tuple(merged(built))


@cache
def _buildable(targets: frozenset[Target], release: Pair) -> tuple[Target, ...]:
    """Each target as a short spec says it: compiled from its own architecture."""
    toolkit = catalog.TOOLKITS[release]
    return tuple(sorted(set(filter(None, (_in_toolkit(target, toolkit) for target in targets)))))


def _in_toolkit(target: Target, toolkit: Toolkit) -> Target | None:
    arch = catalog.renumbered(target.arch, toolkit)
    return (ptx if target.is_ptx else machine_code)(arch) if arch in toolkit.archs else None


def _unbroken(releases: list[Pair], current: Pair | None) -> tuple[Pair, ...]:
    """Advice gives a range, so it takes one run of neighbours: the current toolkit's, or else the newest."""
    order, runs = list(catalog.RELEASES), [[releases[0]]]
    for release in releases[1:]:
        if order.index(release) > order.index(runs[-1][-1]) + 1:
            runs.append([])
        runs[-1].append(release)
    return tuple(next((run for run in runs if current in run), runs[-1]))
