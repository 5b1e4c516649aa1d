"""The packages that pip or uv installed under a command, or was asked for."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...cuda.coverage import Verdict
from ...cuda.machines import Machine
from ...diagnostics import ArchselError, Diagnostic, Remedy, failure
from ...pyenv import python
from ...pyenv.python import Environment
from ...pyenv.records import Package, normal
from ...spec.gpus import gpu_options
from ...verdict.loading import Loader
from ...verdict.packages import comes_with_torch, judge
from ..build import Build
from ..survey import installs
from .loads import loader_for


class Install(NamedTuple):
    package: Package
    environment: Environment
    loader: Loader
    comes_with_torch: bool  # NVIDIA's libraries, without some of which torch still runs


def find(build: Build) -> list[Install]:
    """Those that have compiled files."""
    found = {}
    for environment, asked, is_all_asked in _environments(build):
        names = asked | _new_names(environment.sites, build.started_ns)
        if not names and not is_all_asked:
            continue
        loader = loader_for(environment)
        for package in loader.packages:
            if package.files and package.version and (is_all_asked or normal(package.name) in names):
                install = Install(package, environment, loader, comes_with_torch(package, loader.packages))
                found[package.site, package.name] = install
    return list(found.values())


def prebuilt_findings(install: Install, machines: Sequence[Machine]) -> Iterator[Diagnostic]:
    """Yield what `doctor` would fail this package for."""
    judged = judge(install.package, machines, install.loader, None)
    if not judged.modules or (judged.is_nvidias and install.comes_with_torch):
        return
    doctor = ["archsel", "doctor", str(install.environment.path), *gpu_options(machines)]
    remedy = Remedy.of("this gives the cure, and with --fix carries it out", doctor)
    for machine in machines:
        outcome = judged.on(machine)
        if outcome.verdict != Verdict.NONE:
            continue
        if outcome.fault:
            yield failure("cannot-load", f"{install.package} cannot be loaded: {outcome.reason}", remedy)
            return
        yield failure("no-kernel-image", f"{install.package} cannot run on {machine.gpu}: {outcome.reason}", remedy)


def _environments(build: Build) -> Iterator[tuple[Environment, set[str], bool]]:
    """Yield each that may have changed, the packages that were asked of it, and whether all its packages were."""
    own = None
    for step in build.survey.steps:
        if installs.verb(step) not in ("install", "sync", "add", "run") or "--dry-run" in step.arguments:
            continue
        if not (environment := _found(installs.environment_name(step))):
            continue
        own = own or environment
        is_elsewhere = step.values("-t", "--target", "--prefix", "--root")
        if installs.verb(step) == "run" or is_elsewhere:
            yield environment, set(), False
        else:
            yield environment, installs.package_names(step), installs.verb(step) == "sync"
    for name in build.events.pythons_with_pip:
        if not (own and own.python == Path(name)) and (environment := _found(name)):
            own = own or environment
            yield environment, set(), False
    for folder in dict.fromkeys([*build.tree.environments, *map(str, python.active_sites())]):
        sites = python.sites_in(Path(folder)) or [Path(folder)]
        if not _new_names(sites, build.started_ns) or (own and set(sites) <= set(own.sites)):
            continue
        if environment := _found(folder):
            # A folder that --target filled is used beside the Python that filled it.
            beside = own.sites if own and not environment.python else []
            yield environment._replace(sites=[*environment.sites, *beside]), set(), False


def _found(name: str | None) -> Environment | None:
    with suppress(ArchselError):
        return python.find(name)
    return None


def _new_names(sites: Collection[Path], started_ns: int) -> set[str]:
    """The packages whose records were written since then."""
    names = set()
    for site in sites:
        for info in site.glob("*.dist-info"):
            with suppress(OSError):
                if os.stat(info / "RECORD").st_mtime_ns >= started_ns:
                    names.add(normal(info.name.partition("-")[0]))
    return names
