"""The cures that are another build of torch, or of what comes with it."""

from __future__ import annotations

import platform
import sys

from ..audit.advice import driver_range
from ..cuda import catalog, pytorch
from ..cuda.machines import Machine
from ..cuda.pytorch import COMPANIONS, Build, Release, parse_release, release_text
from ..cuda.targets import version_text
from ..diagnostics import Remedy
from ..pyenv.records import normal
from .patient import Patient

INDEX = "https://download.pytorch.org/whl"


def other_build(machine: Machine, patient: Patient) -> Remedy:
    package = patient.torchs_package
    if package and package.by_conda:
        return _from_conda(machine)
    if not (found := offer(machine, patient)):
        return _no_build(machine, patient)
    release, build = found
    versions = {"torch": release}
    for other in patient.packages:
        if other.version and normal(other.name) in COMPANIONS:
            versions[normal(other.name)] = pytorch.companion(normal(other.name), release, parse_release(other.version))
    sentence = f"install torch's {build.name} build{_caveat(release, build, patient)}"
    if _is_for_the_default_index(release, build, machine, patient):
        return patient.installing(package, sentence, [f"{name}=={release_text(own)}" for name, own in versions.items()])
    # The local part swaps the build. --force-reinstall would also take every dependency to its newest.
    pins = [f"{name}=={release_text(version)}+{build.name}" for name, version in versions.items()]
    return patient.installing(package, sentence, pins, index=index_of(build.name))


def _is_for_the_default_index(release: Release, build: Build, machine: Machine, patient: Patient) -> bool:
    """Whether a uv project can lock this build with no new index, as another version of what it has."""
    project, torch = patient.project, patient.torch
    if not project or project.indexes_of("torch") or not torch or parse_release(torch.version) == release:
        return False
    return _platform(machine) in (None, pytorch.LINUX) and pytorch.cuda_on_pypi(release[:2]) == build.cuda


def offer(machine: Machine, patient: Patient) -> tuple[Release, Build] | None:
    """For every machine if there is one; and never one that this machine's own GPUs would lose by."""
    here = [other for other in patient.machines if other.seen and _nearest([other], patient)]
    return _nearest([machine, *patient.machines], patient) or _nearest([machine, *here], patient)


def _nearest(machines: list[Machine], patient: Patient, any_python: bool = False) -> tuple[Release, Build] | None:
    torch = patient.torch
    release = parse_release(torch.version) if torch else pytorch.RELEASES[-1]
    version = patient.environment.version
    python = parse_release(version)[:2] if version and not any_python else None
    return pytorch.nearest(machines, _platform(machines[0]), release, torch.release if torch else None, python)


def _platform(machine: Machine) -> str | None:
    if sys.platform == "win32":
        return pytorch.WINDOWS
    if not machine.seen:
        return None
    return pytorch.ARM if platform.machine().lower() in ("aarch64", "arm64") else pytorch.LINUX


def _caveat(release: Release, build: Build, patient: Patient) -> str:
    installed = parse_release(patient.torch.version) if patient.torch else release
    if release > pytorch.RELEASES[-1]:
        return ", which is a guess, since this torch is newer than archsel's table"
    if release == installed:
        return ""
    move = f"whose last torch is {release_text(release)}" if release < installed else f"of {release_text(release)}"
    return f"{',' * (release < installed)} {move}; extensions of torch must then be built again"


def _no_build(machine: Machine, patient: Patient) -> Remedy:
    if found := _nearest([machine._replace(driver=None)], patient):
        drivers = driver_range(found[1].need, machine.capability)
        if not _nearest([machine], patient):
            return Remedy(f"upgrade to {drivers}, and then install torch's {found[1].name} build")
        return Remedy(f"torch's {found[1].name} build serves it, but none serves this machine's GPUs as well")
    if found := _nearest([machine._replace(driver=None)], patient, any_python=True):
        release, build = found
        pythons = " to ".join(map(version_text, pytorch.pythons_of(release)))
        return Remedy(
            f"no build for Python {patient.environment.version} serves it; "
            f"make an environment with Python {pythons}, and install torch {release_text(release)}+{build.name} there"
        )
    if machine.capability in catalog.TEGRA:
        return Remedy("no build on PyTorch's own index serves this Jetson; install NVIDIA's torch for your JetPack")
    return Remedy(f"no official build of torch serves {machine.gpu}; only building torch from source can")


def _from_conda(machine: Machine) -> Remedy:
    """There is no command, since conda's solver may move any other package."""
    serving = [name for name, build in pytorch.CONDA_BUILDS.items() if pytorch.has_code_for(*build, machine)]
    if not serving:
        return Remedy(f"conda installed it, and no current build on conda-forge serves {machine}; use a venv and pip")
    return Remedy(f'conda installed it, so change it there: conda-forge\'s "pytorch=*={serving[0]}*" serves this GPU')


def index_of(build: str) -> str:
    return f"{INDEX}/{build}"
