"""An environment as a whole, which every cure must respect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..cuda.machines import Machine
from ..diagnostics import Remedy
from ..pyenv.installer import installer, refusal
from ..pyenv.python import Environment
from ..pyenv.records import Package
from ..pyenv.torch import Torch
from ..pyenv.uv_project import UvProject
from . import locks


class Patient(NamedTuple):
    environment: Environment
    packages: Sequence[Package]
    machines: Sequence[Machine]
    torch: Torch | None
    keeps_torch: bool  # no cure changes its build
    project: UvProject | None

    @property
    def torchs_package(self) -> Package | None:
        return next((package for package in self.packages if package.is_torch), None)

    def hindrance(self, package: Package | None) -> str:
        """Why installing would not replace this package; empty if it would."""
        site = package.site if package else None
        if site in self.environment.ahead:
            return f"PYTHONPATH puts the copy in {site} first, so replace it there, or take that folder out"
        if package and package.hides_a_copy and site == self.environment.user_site:
            return f"the copy in {site} hides the environment's own, so first try PYTHONNOUSERSITE=1"
        return "" if installer(self.environment) else refusal(self.environment)

    def installing(
        self,
        package: Package | None,
        sentence: str,
        pins: Sequence[str],
        options: Sequence[str] = (),
        index: str | None = None,
    ) -> Remedy:
        """The remedy that installs these pins in place of a package."""
        hindrance, found = self.hindrance(package), installer(self.environment)
        if hindrance or not found:
            return Remedy(f"{sentence}; {hindrance}")
        remedy = Remedy.of(sentence, *found.commands(*options, *pins, *(["--index-url", index] if index else [])))
        return locks.lasting(remedy, pins, index, self.project, self.packages) if self.project else remedy
