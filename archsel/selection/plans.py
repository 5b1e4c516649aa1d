"""Gathers what `build_plan` takes, from a front's arguments and this machine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..cuda import coverage, versions
from ..cuda.machines import Detection, Gpu, Machine
from ..cuda.targets import Toolkit, version_text
from ..diagnostics import ArchselError, Cure, Diagnostic, Remedy, Span, one_of, warning
from ..host import environment
from ..plan.fit import Floor
from ..plan.formats import spec_text
from ..plan.plan import Plan, keeping_for, with_notes
from ..plan.policy import PTX_RULES, Policy, build_plan
from ..spec.expand import Host, Loaded
from ..spec.grammar import Spec, parse
from ..spec.numbers import SpecArgument, as_text, parse_minimum
from ..text import names
from ..toolchain import nvcc as nvcc_finder
from ..toolchain.nvcc import PathArgument

PathsArgument = PathArgument | Iterable[PathArgument] | None


class Selection(NamedTuple):
    """The arguments of `select`."""

    spec: SpecArgument = None
    default: SpecArgument = None
    variable: str | None = None
    minimum: SpecArgument = None
    prefer: SpecArgument = None
    dialect: str | None = None
    cuda: object = None
    nvcc: PathArgument | None = None
    gpus: SpecArgument = None
    fallback: SpecArgument = "All"
    drop_unsupported: bool = False
    ambient: bool = True
    ptx: str | None = None
    fleet: Sequence[str] = ()


def paths_of(paths: PathsArgument) -> list[str]:
    """From Python, one path or several."""
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths or ()]


def selection_of(arguments: Mapping[str, Any]) -> Selection:
    """From the keyword arguments of a Python front."""
    return Selection(**{**arguments, "fleet": paths_of(arguments.get("fleet"))})


def make_plan(selection: Selection) -> Plan:
    spec = chosen_spec(selection)
    toolkit, notes = find_toolkit(selection.cuda, selection.nvcc)
    machines, remarks = named_machines(selection)
    plan = plan_for(spec, selection, toolkit, machines)
    if not toolkit:
        notes.append(warning("no-nvcc", "no nvcc was found, so the targets are unchecked", [Cure.CUDA, Cure.NVCC]))
    refuse_unserved(plan, machines or (), selection)
    plan = with_notes(plan, [*notes, *remarks, *plan.notes, *unserved(plan, machines or ())])
    return keeping_for(plan, [machine.capability for machine in machines or ()])


def chosen_spec(selection: Selection) -> Spec:
    return environment.choose_spec(
        as_text(selection.spec), selection.variable, as_text(selection.default), selection.dialect, selection.ambient
    )


def plan_for(
    spec: Spec, selection: Selection, toolkit: Toolkit | None, machines: Sequence[Machine] | Detection | None
) -> Plan:
    """Auto stands for `machines`, or with None for this one."""

    @cache
    def detect() -> Detection:
        if isinstance(machines, Detection):
            return machines
        if machines is not None:
            return Detection(tuple(machine.gpu for machine in machines), "no GPU was named")
        from ..host import gpus  # a spec of plain numbers asks nobody

        return gpus.detect()

    host = Host(toolkit, load_preset, detect, environment.manual(), as_text(selection.fallback) or "none")
    policy = Policy(
        Floor(parse_minimum(selection.minimum), selection.variable),
        parse(as_text(selection.prefer), "prefer"),
        None if selection.ptx is None else one_of(selection.ptx, PTX_RULES, "ptx"),
        lenient=spec.source == environment.DEFAULT,
        drop_unsupported=selection.drop_unsupported,
    )
    return build_plan(spec, host, policy)


def find_toolkit(cuda: object, nvcc: PathArgument | None) -> tuple[Toolkit | None, list[Diagnostic]]:
    if cuda and not nvcc:
        return versions.catalog_toolkit(cuda)
    found = nvcc_finder.find(nvcc)
    if not found:
        return None, []
    toolkit, _ = nvcc_finder.ask(found)
    if cuda and (wanted := versions.parse_cuda(cuda)) != toolkit.release:
        message = f"CUDA {version_text(wanted)} was asked for, but {toolkit.nvcc} is {toolkit}"
        raise ArchselError("bad-argument", message, "name only one of the two, or that toolkit's nvcc")
    return toolkit, []


def load_preset(name: str, span: Span, toolkit: Toolkit | None, folder: str) -> Loaded:
    from .presets import list_for  # YAML is slow to import

    return list_for(name, span, toolkit, folder)


def refuse_unserved(plan: Plan, machines: Sequence[Machine], selection: Selection) -> None:
    """Raise if the plan will not run on a named machine. `drop_unsupported` excuses a GPU too old to build for."""
    if selection.drop_unsupported:
        oldest = plan.toolkit.plain[0] if plan.toolkit else 0
        floor = max(oldest, parse_minimum(selection.minimum))
        machines = [machine for machine in machines if machine.capability >= floor]
    if reasons := _why_unserved(plan, machines):
        missed = "; nor on ".join(f"{gpu}: {why}" for gpu, why in reasons.items())
        raise ArchselError("unserved-gpu", _will_not_run(plan, missed), _checking(plan, machines))


def unserved(plan: Plan, machines: Sequence[Machine]) -> list[Diagnostic]:
    """A warning for each GPU that the plan will not run on."""
    notes = []
    for gpu, why in _why_unserved(plan, machines).items():
        notes.append(warning("unserved-gpu", _will_not_run(plan, f"{gpu}: {why}"), _checking(plan, machines)))
    return notes


def _why_unserved(plan: Plan, machines: Sequence[Machine]) -> dict[Gpu, str]:
    images = coverage.images(plan.targets, plan.toolkit.release if plan.toolkit else None)
    reasons = {}
    for machine in machines:
        assessment = coverage.assess(images, machine)
        if not assessment.verdict:
            reasons[machine.gpu] = assessment.reason
    return reasons


def _will_not_run(plan: Plan, where: str) -> str:
    return f"{names(plan.targets)}, from {plan.source}, will not run on {where}"


def _checking(plan: Plan, machines: Sequence[Machine]) -> Remedy:
    from ..spec.gpus import gpu_options  # the table of products is slow to load

    toolkit = ["--cuda", version_text(plan.toolkit.release)] if plan.toolkit else []
    check = ["archsel", "check", spec_text(plan.targets), *toolkit, *gpu_options(machines)]
    return Remedy.of("this gives the fix", check)


def named_machines(selection: Selection, driver: object = None) -> tuple[list[Machine] | None, list[Diagnostic]]:
    if selection.gpus is None and not selection.fleet:
        return None, []
    if not (text := as_text(selection.gpus)) and not selection.fleet:
        return [], []
    from .machines import find_machines  # the table of products is slow to load

    return find_machines(text, driver, selection.fleet)
