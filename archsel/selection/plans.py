"""Gathers what `build_plan` takes, from a front's arguments and this machine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..cuda import coverage, versions
from ..cuda.machines import Detection, Machine
from ..cuda.targets import Toolkit, version_text
from ..diagnostics import ArchselError, Cure, Diagnostic, Remedy, Span, one_of, warning
from ..host import environment
from ..plan.fit import Floor
from ..plan.formats import spec_text
from ..plan.plan import Plan, with_notes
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
    return with_notes(plan, [*notes, *remarks, *plan.notes, *unserved(plan, machines or ())])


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


def unserved(plan: Plan, machines: Sequence[Machine]) -> list[Diagnostic]:
    images = coverage.images(plan.targets, plan.toolkit.release if plan.toolkit else None)
    assessed = ((machine.gpu, coverage.assess(images, machine).reason) for machine in machines)
    reasons = {gpu: reason for gpu, reason in assessed if reason}
    if not reasons:
        return []
    from ..spec.gpus import gpu_options  # the table of products is slow to load

    what = f"{names(plan.targets)}, from {plan.source},"
    toolkit = ["--cuda", version_text(plan.toolkit.release)] if plan.toolkit else []
    check = ["archsel", "check", spec_text(plan.targets), *toolkit, *gpu_options(machines)]
    help = Remedy.of("this gives the fix", check)
    return [warning("unserved-gpu", f"{what} will not run on {gpu}: {why}", help) for gpu, why in reasons.items()]


def named_machines(selection: Selection, driver: object = None) -> tuple[list[Machine] | None, list[Diagnostic]]:
    if selection.gpus is None and not selection.fleet:
        return None, []
    if not (text := as_text(selection.gpus)) and not selection.fleet:
        return [], []
    from .machines import find_machines  # the table of products is slow to load

    return find_machines(text, driver, selection.fleet)
