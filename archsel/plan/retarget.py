"""The rule of `archsel run`: what one call of nvcc builds, given its own targets and the plan."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ..cuda import catalog, coverage
from ..cuda.targets import Arch, Target, Toolkit, are_specific, machine_code, ptx
from .picks import Origin, Picks, merged


class Wanted(NamedTuple):
    """A plan, as the rule takes it."""

    own: Mapping[int, Collection[Target]]  # for each capability, the plan's targets for it
    has_ptx: bool

    @classmethod
    def of(cls, picks: Picks) -> Wanted:
        own: dict[int, list[Target]] = {}
        for target, origins in picks.items():
            for capability in _capabilities(target, origins):
                own.setdefault(capability, []).append(target)
        return cls(own, any(target.is_ptx for target in picks))


def _capabilities(target: Target, origins: Iterable[Origin]) -> set[int]:
    """A GPU that is newer than the toolkit counts as itself, not as the target that stands in for it."""
    numbers: set[int] = set()
    for origin in origins:
        numbers.update([origin.gpu] if origin.gpu else coverage.asked_for(target))
    return numbers


def retarget(asked: Collection[Target], wanted: Wanted, toolkit: Toolkit) -> list[Target]:
    """Empty only for a file that is written for particular GPUs, none of which the toolkit knows."""
    buildable = _buildable(asked, toolkit)
    if are_specific(asked):
        picks = filter(None, (coverage.chosen(buildable, capability) for capability in wanted.own))
        planned = (target for own in wanted.own.values() for target in own if target in buildable)
        return merged([*picks, *planned]) or sorted(buildable)[:1]  # one that serves no GPU here must still link
    offered = [target for target in buildable if not target.is_ptx]
    result: list[Target] = []
    for capability, own in wanted.own.items():
        result += _serving(capability, own, offered)
    plain = [target for target in result if not target.is_ptx and not target.arch.suffix]
    if wanted.has_ptx and plain:
        result.append(ptx(max(plain).virtual))
    return merged(result)


def for_link(asked: Collection[Target], wanted: Wanted, toolkit: Toolkit) -> list[Target]:
    """A device link takes the objects that would run on its target, so it must be for each capability itself."""
    # Link-time IR for an `a` target may use instructions that the plain one lacks.
    own_gpus = [target for target in _buildable(asked, toolkit) if target.arch.suffix == "a" and not target.is_ptx]
    picks: list[Target] = []
    for capability, own in wanted.own.items():
        pick = coverage.chosen([*own_gpus, *own], capability)
        picks += [_raised(pick, capability, toolkit)] if pick else own
    return merged(picks)


def for_compile_and_link(asked: Collection[Target], wanted: Wanted, toolkit: Toolkit) -> list[Target]:
    """The source is compiled as `retarget` says, into machine code that the other objects can be linked to."""
    targets = retarget(asked, wanted, toolkit)
    picks = {capability: coverage.chosen(targets, capability) for capability in wanted.own}
    raised = [_raised(pick, capability, toolkit) for capability, pick in picks.items() if pick]
    return merged([*raised, *(target for target in targets if target.is_ptx)]) or targets


def _raised(target: Target, capability: int, toolkit: Toolkit) -> Target:
    if target.is_ptx or coverage.same_gpu(target.arch.number, capability):
        return target
    exact = machine_code(Arch(capability), target.virtual)
    return exact if catalog.builds(toolkit, exact) else target


def _buildable(asked: Collection[Target], toolkit: Toolkit) -> list[Target]:
    renumbered = (catalog.renumbered_target(target, toolkit) for target in asked)
    return [target for target in renumbered if catalog.builds(toolkit, target)]


def _serving(capability: int, own: Collection[Target], offered: Collection[Target]) -> Collection[Target]:
    own_machine_code = [target for target in own if not target.is_ptx]
    is_written = any(target.arch.suffix or target.virtual != target.arch for target in own)  # as in 9.0a or 9.0(6.0)
    if is_written or not own_machine_code:
        return own
    pick = coverage.chosen(offered, capability)  # which is what the project tests
    return [pick] if pick else own_machine_code
