"""What installed packages require of each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion

from .records import Package, normal


def requirements_of(package: Package, with_extras: bool) -> Iterator[Requirement]:
    for line in package.requirements:
        with suppress(InvalidRequirement):
            requirement = Requirement(line)
            if with_extras or "extra" not in str(requirement.marker):
                yield requirement


def allows(requirement: Requirement, version: str | None) -> bool:
    try:
        return bool(version and requirement.specifier.contains(version, prereleases=True))
    except InvalidVersion:
        return False


def installed_for(requirement: Requirement, installed: Sequence[Package]) -> Package | None:
    return next((each for each in installed if each.version and normal(each.name) == normal(requirement.name)), None)


def is_met(requirement: Requirement, installed: Sequence[Package]) -> bool:
    package = installed_for(requirement, installed)
    return bool(package and allows(requirement, package.version))


def as_argument(requirement: Requirement) -> str:
    """Its name and versions, as an installer takes them."""
    return f"{requirement.name}{requirement.specifier}"
