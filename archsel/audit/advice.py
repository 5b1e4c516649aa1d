"""What to do about a machine that some code does not serve. Advice must work, and say what it gives up."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from ..cuda import catalog, coverage, drivers, pytorch
from ..cuda.coverage import Verdict
from ..cuda.drivers import Driver, Need
from ..cuda.machines import Machine
from ..cuda.targets import Arch, Target, machine_code
from ..plan.formats import spec_text, with_machine_code
from ..plan.rebuild import Rebuild, rebuild
from ..text import either, listed, names
from ..verdict.code import Code


class Advice(NamedTuple):
    first: str = ""  # a change to the machine, without which nothing helps
    build: str = ""
    instead: str = ""  # a change to the machine that saves the build
    spec: str | None = None
    loss: str = ""

    def __str__(self) -> str:
        cure = either([way for way in (self.build, self.instead) if way])
        return ", and ".join(filter(None, [self.first, cure]))


def advise(code: Code, machine: Machine, level: Verdict, company: Sequence[Machine] = ()) -> Advice:
    """How to reach `level` here. `company` holds the other machines that the same build should serve."""
    level = max(level, Verdict.JIT)
    first, mended = _mending(code, machine, level)
    if first and code.on(mended).verdict >= level:
        return Advice(first)
    others = [other for other in company if other != machine and not coverage.unusable(other)]
    spec, build, loss = _building(code, mended, others, level)
    return Advice(first, build, _upgrade(code, mended, level), spec, loss)


def driver_range(need: Need | None, capability: int) -> str:
    """The drivers that know this GPU and meet the need."""
    return drivers.range_text(max(need or Need(catalog.OLDEST), drivers.for_gpu(capability)), capability)


def _mending(code: Code, machine: Machine, level: Verdict) -> tuple[str, Machine]:
    """What must change about the machine itself, and the machine afterwards."""
    steps = ["repair the driver"] if machine.fault else []
    mended = machine._replace(fault="", bans_machine_code="", bans_ptx="")
    free, bound = code.on(mended).verdict, code.on(machine._replace(fault="")).verdict
    steps += [f"unset {name}" for name in (machine.bans_machine_code, machine.bans_ptx if free > bound else "") if name]
    if mended.driver and coverage.unusable(mended):
        capability = machine.capability
        last, anywhere = drivers.last_for_gpu(capability), code.on(mended._replace(driver=None))
        if last and mended.driver.branch > last:
            need = Need(last)
        else:
            needs = [drivers.for_gpu(capability), anywhere.need if anywhere.verdict >= level else None]
            need = max(filter(None, needs))
        steps.append(f"install {driver_range(need, capability)}")
        mended = mended._replace(driver=Driver(need.cuda))
    return ", and ".join(steps), mended


def _upgrade(code: Code, machine: Machine, level: Verdict) -> str:
    anywhere = code.on(machine._replace(driver=None))
    if anywhere.verdict < level or code.on(machine).verdict >= level:
        return ""
    return f"upgrade to {driver_range(anywhere.need, machine.capability)}"


def _building(code: Code, machine: Machine, others: Sequence[Machine], level: Verdict) -> tuple[str, str, str]:
    """The spec, the sentence, and the part of it that says what is lost."""
    served = [other for other in others if code.on(other).verdict >= level]
    attempts = (rebuild(code.targets, [machine, *also], level, code.toolkit) for also in (others, served, []))
    found = next(filter(None, attempts), None)
    if not found:
        spec = spec_text([*code.targets, machine_code(Arch(machine.capability))])
        return spec, f'build "{spec}" with a toolkit that knows this GPU', ""
    spec, how, loss = _worded(code.targets, found, code.for_torch)
    if left_out := [other for other in served if not _serves(found, other, level)]:
        loss = "; ".join(filter(None, [loss, f"it may not run on {listed(left_out)}"]))
    return spec, f"{how} ({loss})" if loss else how, loss


@cache
def _worded(before: frozenset[Target], found: Rebuild, for_torch: bool) -> tuple[str, str, str]:
    toolkits, sayable = catalog.release_range(found.releases), with_machine_code(found.targets)
    if for_torch and all(target.arch in pytorch.ACCEPTED for target in sayable):
        spec = spec_text(sayable)
        return spec, f'rebuild with TORCH_CUDA_ARCH_LIST="{spec}" and {toolkits}', _loss(before, sayable)
    spec = spec_text(found.targets)
    return spec, f'build "{spec}" with {toolkits}', _loss(before, found.targets)


def _serves(found: Rebuild, machine: Machine, level: Verdict) -> bool:
    return all(coverage.verdict_of(found.targets, release, machine) >= level for release in found.releases)


def _loss(before: Collection[Target], after: Collection[Target]) -> str:
    def is_kept(old: Target) -> bool:
        alike = (
            new for new in after if new.is_ptx == old.is_ptx and coverage.same_gpu(new.arch.number, old.arch.number)
        )
        return any(new.arch.suffix in (old.arch.suffix, old.arch.suffix or "f") for new in alike)

    dropped = sorted(target for target in before if not is_kept(target))
    lost, slowed = coverage.losses(before, after)
    clauses = {
        f"that drops {names(dropped)}": dropped,
        f"loses {catalog.capability_list(lost)}": lost,
        f"leaves only PTX for {catalog.capability_list(slowed)}": slowed,
    }
    return "; ".join(clause for clause, things in clauses.items() if things)
