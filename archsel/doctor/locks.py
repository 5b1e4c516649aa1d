"""Makes a cure outlast the next `uv sync`, which would put back the versions that are locked."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.requirements import Requirement

from .. import shell
from ..diagnostics import Remedy
from ..pyenv.records import Package
from ..pyenv.requirements import allows, installed_for
from ..pyenv.uv_project import UvProject


def lasting(
    remedy: Remedy, pins: Sequence[str], index: str | None, project: UvProject, installed: Sequence[Package]
) -> Remedy:
    """The cure that installs these pins from this index, with the lock changed first where it would undo them."""
    # What is installed and not locked is no part of the project, and goes with the next sync in any case.
    own = [pin for pin in map(Requirement, pins) if project.versions_of(pin.name) or not installed_for(pin, installed)]
    undone = [pin for pin in own if not any(allows(pin, version) for version in project.versions_of(pin.name))]
    if not undone:
        return remedy
    torch = next((package for package in installed if package.is_torch), None)
    has_drifted = torch and project.versions_of("torch") and torch.version not in project.versions_of("torch")
    if has_drifted and all(pin.name != "torch" for pin in undone):
        return Remedy.of(
            f"{torch} is not the locked one, so go back to the lock", ["uv", "sync", *project.option, "--inexact"]
        )
    if overridden := next((pin for pin in undone if project.overrides(pin.name)), None):
        return Remedy(f"{remedy.sentence}: the project's override-dependencies must allow {overridden}")
    adding = _adding(undone, project)
    if index and (strays := [each.name for each in undone if index not in project.indexes_of(each.name)]):
        return Remedy(_after_naming_the_index(remedy.sentence, strays, index, project, adding))
    return remedy._replace(sentence=f"{remedy.sentence}, and lock that", commands=(*adding, *remedy.commands))


def _adding(pins: Sequence[Requirement], project: UvProject) -> list[tuple[str, ...]]:
    """Change each declaration where it stands. Only the last command locks, since until then they disagree."""
    by_place: dict[tuple[str, ...], list[str]] = {}
    for pin in pins:
        for place in project.places_of(pin.name):
            by_place.setdefault(place.options, []).append(f"{pin}; {place.marker}" if place.marker else str(pin))
    switches = [*["--frozen"] * (len(by_place) - 1), "--no-sync"]
    places = zip(switches, by_place.items(), strict=True)
    return [("uv", "add", *project.option, switch, *place, *texts) for switch, (place, texts) in places]


def _after_naming_the_index(
    sentence: str, names: Sequence[str], index: str, project: UvProject, adding: Sequence[Sequence[str]]
) -> str:
    """No command of uv's marks an index as explicit. Unmarked, its old numpy and others would be taken too."""
    label = f"pytorch-{index.rpartition('/')[2]}"
    lines = [
        f"{sentence}; for that to outlast `uv sync`, {project.folder / 'pyproject.toml'} must have:",
        "[[tool.uv.index]]",
        f'name = "{label}"',
        f'url = "{index}"',
        "explicit = true",
        "[tool.uv.sources]",
        *(f'{name} = {{ index = "{label}" }}' for name in names),
        "and then this locks and installs it:",
        *shell.lines([word for word in command if word != "--no-sync"] for command in adding),
    ]
    return "\n".join(lines)
