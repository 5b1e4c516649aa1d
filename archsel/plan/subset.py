"""The part of a plan that one kernel has code for."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..cuda import catalog, coverage
from ..cuda.targets import Target, Toolkit
from ..diagnostics import Diagnostic, note
from ..spec.expand import Host, expand
from ..spec.grammar import Spec
from ..text import names
from .fit import nearest_ptx
from .picks import Picks, derived, gathered


def matching(picks: Picks, spec: Spec, toolkit: Toolkit | None) -> Picks:
    entries = [catalog.renumbered_target(target, toolkit) for target in expand(spec, Host(toolkit)).targets]
    entries = [entry for entry in entries if catalog.builds(toolkit, entry)]
    return gathered((entry, derived(picks[target])) for target in picks for entry in _serving(target, entries))


def _serving(target: Target, entries: list[Target]) -> Iterator[Target]:
    """What the kernel builds in place of one target of the plan."""
    for capability in coverage.asked_for(target):
        if best := coverage.chosen(entries, capability):
            yield best
    best = coverage.chosen(entries, target.arch.number)
    if target.is_ptx and best and (stand_in := _ptx_beside(best, target, entries)):
        yield stand_in


def _ptx_beside(best: Target, wanted: Target, entries: list[Target]) -> Target | None:
    """Plain code can be compiled to the plan's own PTX. Code for `a` or `f` cannot, so the kernel's stands in."""
    if not best.arch.suffix:
        return None if best.is_ptx else wanted
    if wanted in entries:
        return wanted
    plain = [entry for entry in entries if not entry.arch.suffix and coverage.runs_on(entry, wanted.arch.number)]
    return coverage.chosen((entry for entry in plain if entry.is_ptx), wanted.arch.number) or (
        wanted if plain else None
    )


def from_floor(picks: Picks, minimum: int, toolkit: Toolkit | None) -> Picks:
    raised = ((_raised(target, minimum, toolkit), origins) for target, origins in picks.items())
    return gathered((target, derived(origins)) for target, origins in raised if target)


def _raised(target: Target, minimum: int, toolkit: Toolkit | None) -> Target | None:
    if target.virtual.number >= minimum:
        return target
    if target.is_ptx:
        return None if target.arch.suffix else nearest_ptx(target, toolkit, minimum)
    # The kernel needs the floor's features.
    return target._replace(virtual=target.arch) if target.arch.number >= minimum else None


def losses(before: Collection[Target], after: Collection[Target]) -> list[Diagnostic]:
    lost, slowed = coverage.losses(before, after)
    subset = f"the subset ({names(after) or 'empty'})"
    remarks = [("subset-loses-gpu", "does not serve", lost), ("subset-needs-jit", "has only PTX for", slowed)]
    return [note(code, f"{subset} {how} {catalog.capability_list(gpus)}") for code, how, gpus in remarks if gpus]
