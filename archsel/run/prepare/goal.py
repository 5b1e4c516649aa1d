"""What a run builds for: its machines, its targets, and a toolkit that serves them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ...cuda import catalog, coverage
from ...cuda.machines import Gpu, Machine
from ...cuda.targets import Arch, Target, Toolkit, machine_code
from ...diagnostics import ArchselError, Diagnostic, Remedy, warning
from ...host.environment import SPEC_VARIABLES
from ...plan import choice
from ...plan.plan import picks_of
from ...plan.retarget import Wanted
from ...selection.plans import Selection, chosen_spec, plan_for
from ...selection.toolchain import Toolchain
from ...text import listed, names
from ..request import Request

_SETTLED_HERE = ("extra-targets", "unserved-gpu", "unfit-toolkit")  # the stand-in or this module sees to these


class Goal(NamedTuple):
    toolchain: Toolchain
    wanted: Wanted
    machines: Sequence[Machine]  # that the results must run on
    real_machines: Sequence[Machine]  # those of them that were named, or are here
    dropped: str  # what named GPUs took the place of, in words
    notes: Sequence[Diagnostic]

    @property
    def toolkit(self) -> Toolkit:
        return self.toolchain.installed.toolkit


def settle(request: Request, toolchain: Toolchain) -> Goal:
    """Work out the machines and their targets, and refuse a build that could not run on them."""
    planner, toolkit = toolchain.planner, toolchain.installed.toolkit
    wanted = Wanted.of(picks_of(toolchain.plan))
    notes = [note for note in toolchain.plan.notes if note.code not in _SETTLED_HERE]
    dropped = ""
    if planner.named is not None:
        machines = real = planner.named
        if not request.has_spec:
            wanted, dropped = _in_place_of_a_variable(wanted, toolkit, machines)
            notes = [note for note in notes if note.code != "manual-ignored"]
    else:
        if planner.spec.source in SPEC_VARIABLES:
            wanted, left_out = _with_these_gpus(wanted, toolkit, planner.here)
            notes += left_out
        served = [machine for machine in planner.here if coverage.chosen(wanted.targets, machine.capability)]
        # A written spec may be for other machines with this GPU, so a driver here that is too old stops nothing.
        is_binding = planner.is_auto or not request.has_spec
        real = [machine for machine in served if is_binding or _runs(wanted.targets, toolkit, machine)]
        known = {machine.capability for machine in real}
        # `seen`, since a driver that was given for all the capabilities need not know each.
        others = [Machine(Gpu(number), planner.driver, seen=True) for number in wanted.own if number not in known]
        machines = [*real, *others]
    goal = Goal(toolchain, wanted, machines, real, dropped, notes)
    _refuse_what_cannot_run(goal, request)
    return goal._replace(notes=[*notes, *_doubts(goal)])


def _in_place_of_a_variable(wanted: Wanted, toolkit: Toolkit, machines: Sequence[Machine]) -> tuple[Wanted, str]:
    """Keep a preset variable's `a` and `f` forms for the named GPUs, and say what else it held."""
    variable = next((name for name in SPEC_VARIABLES if os.environ.get(name, "").strip()), None)
    if not variable:
        return wanted, ""
    selection = Selection(fallback="none")
    with suppress(ArchselError):  # whatever it holds, it is replaced
        had = plan_for(chosen_spec(selection), selection, None, machines).targets
        wanted = wanted.with_forms(had, toolkit)
        kept = {target.arch for target in wanted.targets}
        lost = dict.fromkeys(target.arch.dotted for target in had if target.arch not in kept)
        return wanted, f"{names(lost)} from {variable}" if lost else ""
    return wanted, f"{variable}={os.environ[variable].strip()}"


def _with_these_gpus(wanted: Wanted, toolkit: Toolkit, here: Sequence[Machine]) -> tuple[Wanted, list[Diagnostic]]:
    """Add the GPUs here that a variable misses, since containers preset those."""
    own, notes = dict(wanted.own), []
    for machine in here:
        if coverage.chosen(wanted.targets, machine.capability):
            continue
        offered = (machine_code(catalog.renumbered(Arch(number), toolkit)) for number in toolkit.plain)
        target = coverage.chosen(offered, machine.capability)
        if target and _runs([target], toolkit, machine):
            own[machine.capability] = [target]
        else:
            message = f"{toolkit} cannot build for this machine's {machine}, so the build is for other machines"
            notes.append(warning("unserved-gpu", message, "to build for this one, pass --gpu auto --download"))
    return wanted._replace(own=dict(sorted(own.items()))), notes


def _runs(targets: Sequence[Target], toolkit: Toolkit, machine: Machine) -> bool:
    return bool(coverage.verdict_of(targets, toolkit.release, machine))


def _refuse_what_cannot_run(goal: Goal, request: Request) -> None:
    targets, installed = goal.wanted.targets, goal.toolchain.installed
    missed = [machine.gpu for machine in goal.real_machines if not coverage.chosen(targets, machine.capability)]
    if missed:
        remedy = request._replace(spec=None).remedy("build for the GPUs instead")
        message = f"the spec gives {names(targets)}, which will not run on {listed(missed)}"
        raise ArchselError("unserved-gpu", message, ["add their targets", remedy])
    for machine in goal.machines:
        if obstacle := coverage.unusable(machine):
            raise ArchselError("unusable-gpu", f"nothing can run on {machine.gpu}: {obstacle}")
        found = coverage.assess(coverage.images(targets, goal.toolkit.release), machine)
        if not found.verdict and coverage.chosen(targets, machine.capability):
            message = f"{installed} cannot serve {machine.gpu}: {found.reason}"
            raise ArchselError("unfit-toolkit", message, _another_toolkit(goal, request))
    if installed.flaw:
        raise ArchselError("unfit-toolkit", f"{installed} {installed.flaw}", _another_toolkit(goal, request))


def _another_toolkit(goal: Goal, request: Request) -> Remedy:
    needs = goal.toolchain.needs._replace(version=None)
    fetching = request.downloading()._replace(cuda=None).remedy("let archsel use or fetch one that fits")
    return choice.obstacle(needs) or fetching


def _doubts(goal: Goal) -> list[Diagnostic]:
    """What else the toolkit lacks. A command may never compile against torch, so that is left to the stand-ins."""
    toolchain = goal.toolchain
    if not choice.misfit(toolchain.needs._replace(torch=None, gpus=()), toolchain.installed):
        return []
    return [note for note in toolchain.plan.notes if note.code == "unfit-toolkit"]
