"""The cures that are another build of torch, or of what comes with it."""

from __future__ import annotations

import platform
import sys

from ..audit.advice import driver_range
from ..cuda import catalog, pytorch
from ..cuda.machines import Machine
from ..cuda.pytorch import COMPANIONS, Build, Release, parse_release, release_text
from ..diagnostics import Remedy
from ..pyenv.records import Package, normal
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
    # The local part swaps the build. --force-reinstall would also take every dependency to its newest.
    pins = [f"{name}=={release_text(version)}+{build.name}" for name, version in versions.items()]
    sentence = f"install torch's {build.name} build{_caveat(release, build, patient)}"
    return patient.installing(package, sentence, *pins, "--index-url", f"{INDEX}/{build.name}")


def offer(machine: Machine, patient: Patient) -> tuple[Release, Build] | None:
    """For every machine if there is one; and never one that this machine's own GPUs would lose by."""
    here = [other for other in patient.machines if other.seen and _nearest([other], patient)]
    return _nearest([machine, *patient.machines], patient) or _nearest([machine, *here], patient)


def _nearest(machines: list[Machine], patient: Patient) -> tuple[Release, Build] | None:
    torch = patient.torch
    release = parse_release(torch.version) if torch else pytorch.RELEASES[-1]
    return pytorch.nearest(machines, _platform(machines[0]), release, torch.release if torch else None)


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
    if machine.capability in catalog.TEGRA:
        return Remedy("no build on PyTorch's own index serves this Jetson; install NVIDIA's torch for your JetPack")
    return Remedy(f"no official build of torch serves {machine.gpu}; only building torch from source can")


def _from_conda(machine: Machine) -> Remedy:
    """There is no command, since conda's solver may move any other package."""
    serving = [name for name, build in pytorch.CONDA_BUILDS.items() if pytorch.has_code_for(*build, machine)]
    if not serving:
        return Remedy(f"conda installed it, and no current build on conda-forge serves {machine}; use a venv and pip")
    return Remedy(f'conda installed it, so change it there: conda-forge\'s "pytorch=*={serving[0]}*" serves this GPU')


def own_libraries(patient: Patient) -> Remedy:
    """Installing the same torch puts back the versions of NVIDIA's libraries that it pins."""
    package = patient.torchs_package
    if not package or not package.version or package.by_conda or package.source != ():
        return Remedy("install torch again, as it was installed before, so that it gets the libraries that it pins")
    return patient.installing(
        package, "put back the libraries that torch pins", *_from_its_index(package, package.version)
    )


def matching_companion(package: Package, patient: Patient) -> Remedy | None:
    """None where it has the right version already."""
    torch = patient.torchs_package
    if not torch or not torch.version or not package.version:
        return None
    if package.by_conda or torch.source != ():
        return None
    release = pytorch.companion(normal(package.name), parse_release(torch.version), parse_release(package.version))
    version = release_text(release) + "".join(torch.version.partition("+")[1:])
    if version == package.version:
        return None
    arguments = _from_its_index(package, version)
    return patient.installing(package, f"install the release that goes with {torch}", "--no-deps", *arguments)


def _from_its_index(package: Package, version: str) -> list[str]:
    local = version.partition("+")[2]
    return [f"{package.name}=={version}", *(["--index-url", f"{INDEX}/{local}"] if local else [])]
