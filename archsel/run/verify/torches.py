"""Installed packages that were built against another torch than the one that is now beside them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...cuda.pytorch import parse_release
from ...diagnostics import Diagnostic, Remedy, failure, warning
from ...pyenv import torch
from ...pyenv.records import Package
from ..build import Build
from ..explain import python
from ..ledger import Entry, Ledger
from ..survey.command import Tool
from ..survey.tree import identity_of
from .installed import Install


def built_against(package: Package, ledger: Ledger) -> str:
    """The version of torch that a run built this package with; empty if none did."""
    entries = (ledger.get(file, identity) for file in package.files if (identity := identity_of(file)))
    return next((entry.torch_version for entry in entries if entry and entry.torch_version), "")


def differ(one: str, other: str) -> bool:
    """torch keeps its C++ interface only within a minor version."""
    return parse_release(one)[:2] != parse_release(other)[:2]


def findings(build: Build, installs: Sequence[Install], ledger: Ledger) -> Iterator[Diagnostic]:
    """Yield one for each such package. Note in the ledger which torch the others were built with, for later runs."""
    makers = {Path(path).name: record for path, record in build.makers().items() if record.torch_version}
    for install in installs:
        package, own = install.package, torch.among(install.environment.sites)
        built_now = {file: makers[Path(file).name] for file in package.files if Path(file).name in makers}
        if not own or package.is_torch:
            continue
        used = next((record.torch_version for record in built_now.values()), "") or built_against(package, ledger)
        message = f"{package} was built against torch {used}, and {own.version} is installed"
        is_its_own_choice = any(Path(record.torch) != own.folder for record in built_now.values())
        if used and differ(used, own.version) and is_its_own_choice:
            yield warning("other-torch", message, python.with_the_installed_torch(build))
            continue
        for file in built_now:
            _note(file, used, ledger)
        if used and differ(used, own.version) and not all(map(_has_a_stable_interface, package.files)):
            yield failure("torch-mismatch", message, _building_again(package, install, build))
    ledger.save()


def _note(file: str, version: str, ledger: Ledger) -> None:
    if identity := identity_of(file):
        ledger.put(file, (ledger.get(file, identity) or Entry(*identity))._replace(torch_version=version))


def _has_a_stable_interface(file: str) -> bool:
    """Whether it calls torch through its C functions alone, which later releases keep."""
    data = Path(file).read_bytes() if identity_of(file) else b""
    return b"aoti_torch_" in data and b"_ZN3c10" not in data


def _building_again(package: Package, install: Install, build: Build) -> Remedy:
    if build.survey.has(Tool.UV) or not install.environment.has("pip"):
        return build.request.remedy("now that this torch is installed, the same command builds it again")
    source = package.source or [f"{package.name}=={package.version}"]
    pip = [str(install.environment.python), "-m", "pip", "install", "--force-reinstall", "--no-deps", *source]
    return build.request._replace(command=pip).remedy("build it again")
