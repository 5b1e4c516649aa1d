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

    @property
    def targets(self) -> list[Target]:
        return merged(target for own in self.own.values() for target in own)

    def with_forms(self, forms: Collection[Target], toolkit: Toolkit) -> Wanted:
        """Give each capability the `a` or `f` target among `forms` that runs on it, unless the user wrote its own."""
        specific = [form for form in _buildable(forms, toolkit) if form.arch.suffix and not form.is_ptx]
        own = dict(self.own)
        for capability, targets in self.own.items():
            form = coverage.chosen(specific, capability)
            if form and not _is_written(targets, capability):
                own[capability] = [form]
        return self._replace(own=own)


def _capabilities(target: Target, origins: Iterable[Origin]) -> set[int]:
    """A GPU that is newer than the toolkit counts as itself, not as the target that stands in for it."""
    numbers: set[int] = set()
    for origin in origins:
        numbers.update([origin.gpu] if origin.gpu else coverage.asked_for(target))
    return numbers


def retarget(
    asked: Collection[Target], wanted: Wanted, toolkit: Toolkit, implied: Collection[Target] = (), given_up: int = 0
) -> list[Target]:
    """The targets of a compile. Each GPU gets the source as it would have run it from the project's own build.

    `implied` is PTX that nvcc adds to `asked`. A GPU gets its own architecture in place of any up to `given_up`.
    The result is empty only for a file that is written for particular GPUs, none of which the toolkit knows.
    """
    buildable = _buildable([*asked, *implied], toolkit)
    if are_specific(asked):
        return _for_particular_gpus(buildable, wanted, toolkit)
    result: list[Target] = []
    for capability, own in wanted.own.items():
        pick = coverage.chosen(buildable, capability)
        is_given_up = pick and not pick.arch.suffix and pick.virtual.number <= given_up
        if not pick or is_given_up or _is_written(own, capability):
            result += _without_added_ptx(own, capability)
        else:
            result.append(_assembled(pick, capability, own, toolkit))
    plain = [target for target in result if not target.is_ptx and not target.arch.suffix]
    if wanted.has_ptx and plain:
        result.append(ptx(max(plain).virtual))
    return merged(result)


def _for_particular_gpus(buildable: Collection[Target], wanted: Wanted, toolkit: Toolkit) -> list[Target]:
    result = []
    for capability, own in wanted.own.items():
        if pick := coverage.chosen(buildable, capability):
            result.append(_assembled(pick, capability, own, toolkit))
        result += [target for target in own if target in buildable and target.arch.suffix]
    return merged(result) or sorted(buildable)[:1]  # one that serves no GPU here must still link


def for_link(asked: Collection[Target], wanted: Wanted, toolkit: Toolkit) -> list[Target]:
    """A device link takes the objects that would run on its target, so it must be for each capability itself."""
    # Link-time IR for an `a` target may use instructions that the plain one lacks.
    own_gpus = [target for target in _buildable(asked, toolkit) if target.arch.suffix == "a" and not target.is_ptx]
    picks: list[Target] = []
    for capability, own in wanted.own.items():
        pick = coverage.chosen([*own_gpus, *own], capability)
        picks += [_raised(pick, capability, toolkit)] if pick else own
    return merged(picks)


def for_compile_and_link(targets: list[Target], wanted: Wanted, toolkit: Toolkit) -> list[Target]:
    """Turn a compile's targets into machine code that the other objects can be linked to."""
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


def _is_written(own: Collection[Target], capability: int) -> bool:
    """Whether the user asked for more than a capability, as in 9.0a, 9.0(6.0) or compute_90 alone."""
    if any(target.arch.suffix or target.virtual != target.arch for target in own):
        return True
    # A GPU that is newer than the toolkit has PTX alone too, but of another number.
    return all(target.is_ptx and coverage.same_gpu(target.arch.number, capability) for target in own)


def _without_added_ptx(own: Collection[Target], capability: int) -> Collection[Target]:
    """The plan's targets for one capability. Its PTX follows from the compile's highest target, unless it is all."""
    if _is_written(own, capability):
        return own
    return [target for target in own if not target.is_ptx] or own


def _assembled(pick: Target, capability: int, own: Collection[Target], toolkit: Toolkit) -> Target:
    """Machine code in place of PTX that the driver would have compiled, where the plan has any for this GPU."""
    native = coverage.chosen((target for target in own if not target.is_ptx), capability)
    if not pick.is_ptx or not native:
        return pick
    suffix = "a" if pick.arch.suffix == "a" else ""
    exact = machine_code(Arch(native.arch.number, suffix), pick.virtual)
    return exact if catalog.builds(toolkit, exact) else pick
