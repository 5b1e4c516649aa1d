"""From "no kernel image is available" to the package at fault, and its cure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..cuda import coverage
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.targets import version_text
from ..cuda.versions import parse_cuda
from ..diagnostics import ArchselError, Diagnostic, Way, failure, warning
from ..host import python
from ..host import torch as torch_files
from ..host.packages import Package, normal, packages
from ..host.torch import Torch
from ..selection.machines import find_machines
from ..spec.numbers import SpecArgument
from ..text import listed
from . import cures
from .cures import Patient
from .packages import Judged, Outcome, judge
from .report import Case, DoctorReport


def doctor(
    environment: str | None,
    gpus: SpecArgument,
    driver: object,
    fleet: Sequence[str],
    level: object,
    progress: Callable[[str], None] | None = None,
) -> DoctorReport:
    least = Verdict.level(level, Verdict.PARTIAL)
    found = python.find(environment)
    machines, notes = find_machines(gpus, driver, fleet)
    installed, broken = packages(found)
    every = [judge(package, machines, progress) for package in installed if package.files]
    judged = [each for each in every if each.modules]
    outcomes = [[each.on(machine) for machine in machines] for each in judged]
    torch_runs = all(o.verdict for each, row in zip(judged, outcomes, strict=True) if each.is_torch for o in row)
    patient = Patient(found, installed, machines, _torch_in(found.sites), torch_runs)
    cases = [
        Case(
            each,
            row,
            [_fix(each, outcome, machine, patient, least) for outcome, machine in zip(row, machines, strict=True)],
        )
        for each, row in zip(judged, outcomes, strict=True)
    ]
    notes += [*broken, *(remark for each in every for remark in each.notes)]
    notes += [remark for index in range(len(machines)) for remark in _findings(cases, index, patient, least)]
    notes += _torch_warnings(judged, patient)
    if here := [machine for machine in machines if machine.seen]:
        from .machine import toolchain_warnings

        notes += toolchain_warnings(here, patient.torch)
    return DoctorReport(found, machines, cases, notes)


def _torch_in(sites: Sequence[Path]) -> Torch | None:
    try:
        return next(
            (torch_files.at(site / "torch") for site in sites if (site / "torch" / "version.py").is_file()), None
        )
    except ArchselError:
        return None


def _fix(judged: Judged, outcome: Outcome, machine: Machine, patient: Patient, level: Verdict) -> tuple[Way, ...]:
    if outcome.verdict >= max(level, Verdict.JIT):
        return ()
    if change := cures.machine_cure(outcome, machine) if outcome.verdict < Verdict.JIT else "":
        has_other_build = judged.is_torch and not coverage.unusable(machine) and cures.has_torch_build(machine, patient)
        return (change, cures.torch_cure(machine, patient)) if has_other_build else (change,)
    return (cures.package_cure(judged, outcome, machine, patient),)


def _findings(cases: Sequence[Case], index: int, patient: Patient, level: Verdict) -> Iterator[Diagnostic]:
    """For one machine. Packages with one cause share a finding."""
    machine = patient.machines[index]
    short = sorted((case for case in cases if case.fixes[index]), key=lambda case: not case.judged.is_torch)
    by_machine = [c for c in short if not c.outcomes[index].verdict and cures.machine_cure(c.outcomes[index], machine)]
    if by_machine or coverage.unusable(machine):
        yield _machine_finding(by_machine, index, machine)
    shared: dict[tuple[Verdict, tuple[Way, ...], bool], list[Case]] = defaultdict(list)
    torch_fix = next((case.fixes[index] for case in short if case.judged.is_torch), None)
    for case in short:
        if case not in by_machine:
            fix, is_torchs = (
                case.fixes[index],
                case.judged.is_nvidias and _torch_requires(case.judged.package, patient),
            )
            if is_torchs and torch_fix:  # another build of torch brings its own
                fix = case.fixes[index] = torch_fix
            shared[case.outcomes[index].verdict, fix, is_torchs and not torch_fix].append(case)
    for (verdict, fix, is_spare), alike in shared.items():
        who, reason = listed((case.judged.package for case in alike), 3), alike[0].outcomes[index].reason
        remark = failure if verdict < level and not is_spare else warning
        if is_spare and level == Verdict.PARTIAL:
            yield warning(
                "partial", f"{who} cannot run on {machine.gpu}", "torch runs, but not the features that need it"
            )
        elif verdict == Verdict.NONE:
            yield failure("no-kernel-image", f"{who} cannot run on {machine.gpu}", fix)
        elif verdict == Verdict.PARTIAL:
            yield remark("partial", f"{who} runs only in part on {machine.gpu}: {reason}", fix)
        else:
            yield failure("needs-jit", f"{who} has only PTX for {machine.gpu}", fix)


def _machine_finding(cases: Sequence[Case], index: int, machine: Machine) -> Diagnostic:
    who = listed((case.judged.package for case in cases), 3) or "CUDA code"
    if obstacle := coverage.unusable(machine):
        help = cases[0].fixes[index] if cases else ""
        return failure("unusable-gpu", f"nothing can run on {machine.gpu}: {obstacle}", help)
    # The package that needs the newest driver decides which to get.
    neediest = max(cases, key=lambda case: (case.outcomes[index].code.on(machine).need or (), case.judged.is_torch))
    if machine.bans_machine_code or machine.bans_ptx:
        message = f"{who} cannot run on {machine.gpu}: {neediest.outcomes[index].reason}"
        return failure("no-kernel-image", message, neediest.fixes[index])
    return failure("old-driver", f"{machine.driver} is too old for {who}", neediest.fixes[index])


def _torch_requires(package: Package, patient: Patient) -> bool:
    """Itself, or through NVIDIA's package of packages."""
    return any(
        normal(package.name) in each.requires
        for each in patient.packages
        if normal(each.name) in ("torch", "cuda-toolkit")
    ) and bool(patient.torch)


def _torch_warnings(judged: Sequence[Judged], patient: Patient) -> Iterator[Diagnostic]:
    torch, machine = patient.torch, patient.machines[0]
    if torch and not torch.cuda:
        built_for = "ROCm" if torch.hip else "the CPU alone"
        yield warning("no-torch", f"torch {torch.version} is built for {built_for}", cures.torch_cure(machine, patient))
    for each in judged if torch and torch.cuda else ():
        assert torch
        toolkits = {module.toolkit for module in each.modules if module.toolkit}
        if toolkits and parse_cuda(torch.cuda)[0] not in {major for major, _ in toolkits}:
            message = f"{each.package} was built with CUDA {version_text(max(toolkits))}, and torch with {torch.cuda}"
            yield warning("torch-mismatch", message, cures.source_cure(each, machine, patient))
