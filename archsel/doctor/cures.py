"""What someone who installed a package can do when it does not run."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from typing import NamedTuple

from ..audit.advice import advise, driver_range
from ..audit.files import is_nvidias
from ..cuda import catalog, coverage, pytorch
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.targets import Pair, dotted
from ..cuda.versions import parse_cuda
from ..diagnostics import Remedy
from ..host import environment
from ..host.packages import Package, normal
from ..host.python import Environment
from ..host.torch import Torch
from ..plan.rebuild import window
from ..spec.gpus import gpu_options
from .packages import Judged, Outcome

_INDEX = "https://download.pytorch.org/whl"
_FROM_SOURCE = "--no-cache-dir --no-build-isolation --no-deps --force-reinstall"  # pip caches wheels of any targets
_BUILT_WITH_TORCH = ("torchvision", "torchaudio")


class Patient(NamedTuple):
    """The environment as a whole."""

    environment: Environment
    packages: Sequence[Package]
    machines: Sequence[Machine]
    torch: Torch | None
    torch_runs: bool


def machine_cure(outcome: Outcome, machine: Machine) -> str:
    """A change to the machine that is enough, or that nothing works without; else empty."""
    advice = advise(outcome.code, machine, Verdict.JIT)
    return advice.first or advice.instead


def package_cure(judged: Judged, outcome: Outcome, machine: Machine, patient: Patient) -> Remedy:
    comes_with_torch = normal(judged.package.name) in _BUILT_WITH_TORCH and not patient.torch_runs
    if judged.is_torch or comes_with_torch:
        return torch_cure(machine, patient)
    if judged.is_nvidias or all(is_nvidias(module.path) for module in outcome.failing):
        toolkits = _toolkits(machine, patient.machines)
        return (
            Remedy(f"install its release for {catalog.release_range(toolkits)}") if toolkits else _no_toolkit(machine)
        )
    return source_cure(
        judged, machine, patient, min((target.arch.number for target in outcome.code.targets), default=0)
    )


def torch_cure(machine: Machine, patient: Patient) -> Remedy:
    version = patient.torch.version.partition("+")[0] if patient.torch else ""
    first, build = "", _torch_build([machine], patient, version)
    if not build and (build := _torch_build([machine._replace(driver=None)], patient, version)):
        first = f"upgrade to {driver_range(build.need, machine.capability)}, and "
    if not build and machine.capability in catalog.TEGRA:
        return Remedy("no build on PyTorch's own index serves this Jetson; install NVIDIA's torch for your JetPack")
    if not build:
        return Remedy(f"no official build of torch serves {machine.gpu}; only building torch from source can")
    names = [p.name for p in patient.packages if p.version and normal(p.name) in _BUILT_WITH_TORCH]
    torch = f"torch=={version}" if build.has(version) else "torch"
    arguments = ["--force-reinstall", torch, *names, "--index-url", f"{_INDEX}/{build.name}"]
    older = f", whose last torch is {build.last_torch}" if build.last_torch and not build.has(version) else ""
    return Remedy.of(
        f"{first}install torch's {build.name} build{older}", [*patient.environment.pip_install, *arguments]
    )


def has_torch_build(machine: Machine, patient: Patient) -> bool:
    return bool(_torch_build([machine], patient, ""))


def _torch_build(machines: Sequence[Machine], patient: Patient, version: str) -> pytorch.Build | None:
    """One for every machine if there is one; then one with the same torch, so that extensions keep working."""
    arm = platform.machine().lower() in ("aarch64", "arm64") if machines[0].seen else None
    serving = pytorch.builds_for([*machines, *patient.machines], arm) or pytorch.builds_for(machines, arm)
    return max(
        serving,
        key=lambda build: (build.has(version), not build.last_torch, build.cuda <= (13, 0), build.cuda),
        default=None,
    )


def source_cure(judged: Judged, machine: Machine, patient: Patient, lowest: int = 0) -> Remedy:
    package, toolkits = judged.package, _toolkits(machine, patient.machines)
    if not toolkits:
        return _no_toolkit(machine)
    if (major := _torch_major(machine, patient)) and any(module.toolkit for module in judged.modules):
        toolkits = [release for release in toolkits if release[0] == major] or toolkits
    range_text = catalog.release_range(toolkits)
    verb = "build it again" if package.source or package.version is None else "upgrade it, or build it from source"
    doubt = (
        f" (its code may need {dotted(lowest)} or newer, and then nothing cures it)"
        if lowest > machine.capability
        else ""
    )
    if package.version is None or package.by_conda:
        return Remedy(f"{verb} with {range_text}{doubt}; archsel does not know the command that builds it")
    what = package.source or ("--no-binary", package.name, package.name)
    install = [*patient.environment.pip_install, *_FROM_SOURCE.split(), *what]
    return Remedy.of(
        f"{verb} with {range_text}{doubt}", ["archsel", "run", *_run_options(patient.machines), "--", *install]
    )


def _torch_major(machine: Machine, patient: Patient) -> int | None:
    """torch refuses to build an extension with another major version of CUDA."""
    if not patient.torch or not patient.torch.cuda:
        return None
    cure = None if patient.torch_runs else _torch_build([machine], patient, patient.torch.version.partition("+")[0])
    return cure.cuda[0] if cure else parse_cuda(patient.torch.cuda)[0]


def _toolkits(machine: Machine, machines: Sequence[Machine]) -> list[Pair]:
    usable = [each._replace(bans_machine_code="") for each in machines if not coverage.unusable(each)]
    return window([machine._replace(bans_machine_code=""), *usable]) or window([machine])


def _no_toolkit(machine: Machine) -> Remedy:
    return Remedy(f"no toolkit that archsel knows builds for {machine}, so there is no cure")


def _run_options(machines: Sequence[Machine]) -> list[str]:
    is_preset = any(os.environ.get(name, "").strip() for name in environment.SPEC_VARIABLES)  # and would win
    return [*(["--spec", "Auto"] if is_preset else []), *gpu_options(machines)]
