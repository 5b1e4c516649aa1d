"""Installed packages that were built against another torch than the one that is now beside them."""

from __future__ import annotations

import hashlib
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from ...cuda.pytorch import parse_release
from ...diagnostics import ArchselError, Diagnostic, Way, failure, warning
from ...host.files import write_if_changed
from ...host.folders import lasting
from ...pyenv import torch
from ...pyenv.records import Package
from ...standin.files import read_text, torch_at
from ...standin.records import Record
from ..build import Build
from ..explain import python
from ..survey import asked
from ..survey.command import Tool
from .installed import Install

_TELLING_BYTES = 1 << 20  # a module's start holds its build's id and its symbols


def built_against(package: Package) -> str:
    """The version of torch that a run built this package with; empty if none did."""
    for file in package.files if asked.is_from_source(package) else ():
        with suppress(OSError), open(file, "rb") as module:
            if version := read_text(str(_note_of(module))):
                return version
    return ""


def differ(one: str, other: str) -> bool:
    """torch keeps its C++ interface only within a minor version."""
    return parse_release(one)[:2] != parse_release(other)[:2]


def findings(build: Build, installs: Sequence[Install]) -> Iterator[Diagnostic]:
    """Yield one for each such package. Note each new module's torch, for a later run that installs or keeps it."""
    makers = {os.path.basename(path): record for path, record in build.makers.items() if record.torch_version}
    for path in [*build.written, *(file for install in installs for file in install.package.files)] if makers else ():
        _note(path, makers)
    yield from _left_behind(build, installs)
    for install in installs:
        package, own = install.package, torch.among(install.environment.sites)
        used = built_against(package)
        if not own or not used or not differ(used, own.version):
            continue
        message = f"{package} was built against torch {used}, and {own.version} is installed"
        if any(install.loader.links_torch(file) and not _is_stable(file) for file in package.files):
            yield failure("torch-mismatch", message, _ways(install, build, makers))
        else:
            yield warning("other-torch", message, _ways(install, build, makers))


def _left_behind(build: Build, installs: Sequence[Install]) -> Iterator[Diagnostic]:
    """Yield findings for what the command has not installed, but whose torch it has replaced."""
    installed = {os.path.basename(file) for each in installs for file in each.package.files}
    for path, record in build.makers.items():
        now = torch_at(record.torch) if path.endswith(".so") and path in build.written else None
        is_installed = os.path.basename(path) in installed
        if now and differ(record.torch_version, now.version) and not is_installed and not _is_stable(path):
            shown = build.survey.shown(path)
            message = f"{shown} was built against torch {record.torch_version}, and {now.version} is installed"
            remedy = build.request.remedy("now that this torch is installed, the same command builds it again")
            yield failure("torch-mismatch", message, remedy)
    # A later command may be about to build these again, so they fail nothing.
    judged = [each.package for each in installs]
    for install in (each for each in installs if each.package.is_torch):
        for package in install.loader.packages:
            used = built_against(package) if package not in judged else ""
            if used and differ(used, str(install.package.version)):
                message = f"{package} was built against torch {used}, and {install.package} is installed"
                yield warning("other-torch", message, "build it again before you use it")


def _note(path: str, makers: Mapping[str, Record]) -> None:
    """By its content, which stays the same from a wheel to its installation."""
    with suppress(OSError, ArchselError, zipfile.BadZipFile):
        if path.endswith(".whl"):
            with zipfile.ZipFile(path) as wheel:
                for name in (name for name in wheel.namelist() if os.path.basename(name) in makers):
                    with wheel.open(name) as member:
                        write_if_changed(_note_of(member), makers[os.path.basename(name)].torch_version)
        elif path.endswith(".so") and os.path.basename(path) in makers:
            with open(path, "rb") as module:
                write_if_changed(_note_of(module), makers[os.path.basename(path)].torch_version)


def _note_of(module: IO[bytes]) -> Path:
    return lasting("torches") / hashlib.sha256(module.read(_TELLING_BYTES)).hexdigest()[:32]


def _is_stable(file: str) -> bool:
    """Whether it calls torch through its C functions alone, which later releases keep."""
    data = Path(file).read_bytes()
    return b"aoti_torch_" in data and b"_ZN3c10" not in data


def _ways(install: Install, build: Build, makers: Mapping[str, Record]) -> list[Way]:
    package = install.package
    was_built_now = any(os.path.basename(file) in makers for file in package.files)
    without_isolation = python.with_the_installed_torch(build, "if it asks for another torch, build with this one")
    if package.source is None:
        return ["build its wheel again under `archsel run`, in the environment that has this torch"]
    if build.survey.has(Tool.UV) or not install.environment.has("pip"):
        again = build.request.remedy("now that this torch is installed, the same command builds it again")
    else:
        source = package.source or [f"{package.name}=={package.version}"]
        pip = [str(install.environment.python), "-m", "pip", "install", "--force-reinstall", "--no-deps", *source]
        again = build.request._replace(command=pip).remedy("build it again")
    return [again, *(without_isolation if was_built_now else ())]
