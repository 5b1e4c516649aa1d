"""The fewest targets that run natively on a fleet, and the toolkits that build them for every driver."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..cuda import catalog, coverage
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.targets import Arch, Pair, Target, Toolkit, machine_code


class Build(NamedTuple):
    machines: Sequence[Machine]
    targets: list[Target]
    releases: list[Pair]


def fewest_targets(capabilities: Iterable[int]) -> list[Target]:
    """The lowest of each major, with Tegra apart."""
    targets: list[Target] = []
    for capability in sorted(capabilities):
        if not coverage.chosen(targets, capability):
            targets.append(machine_code(Arch(capability)))
    return targets


def serving(targets: Collection[Target], machine: Machine) -> list[Pair]:
    """The toolkits that build this machine's target, for its driver."""
    target = coverage.chosen(targets, machine.capability)
    if not target:
        return []
    releases = catalog.releases_building(target.arch)
    return [release for release in releases if _runs(target, release, machine)]


def builds_for(machines: Sequence[Machine]) -> list[Build]:
    """One build if that can be, else the fewest. A machine that no toolkit serves is in none."""
    whole = _build(machines, fewest_targets(machine.capability for machine in machines))
    if whole.releases:
        return [whole]
    options = {machine: [release for release in catalog.RELEASES if _best(machine, release)] for machine in machines}
    waiting, builds = [machine for machine in machines if options[machine]], []
    while waiting:
        # Each machine's toolkits are one run of releases, so the earliest end of any is always a best choice.
        release = min(options[machine][-1] for machine in waiting)
        group = [machine for machine in waiting if release in options[machine]]
        waiting = [machine for machine in waiting if machine not in group]
        own = _build(group, fewest_targets(machine.capability for machine in group))
        best = (_best(machine, release) for machine in group)
        lowered = fewest_targets(target.arch.number for target in best if target)
        builds.append(own if own.releases else _build(group, lowered))
    return builds


def _build(machines: Sequence[Machine], targets: list[Target]) -> Build:
    windows = [serving(targets, machine) for machine in machines]
    releases = [release for release in catalog.RELEASES if all(release in window for window in windows)]
    newest = catalog.TOOLKITS[releases[-1]] if releases else None
    return Build(machines, [catalog.renumbered_target(target, newest) for target in targets], releases)


def _best(machine: Machine, release: Pair) -> Target | None:
    """A toolkit that predates a GPU may still build machine code that runs on it."""
    toolkit: Toolkit = catalog.TOOLKITS[release]
    target = coverage.chosen((machine_code(Arch(number)) for number in toolkit.plain), machine.capability)
    return target if target and _runs(target, release, machine) else None


def _runs(target: Target, release: Pair, machine: Machine) -> bool:
    return coverage.verdict_of([target], release, machine) == Verdict.NATIVE
