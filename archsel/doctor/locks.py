"""Makes a cure outlast the next `uv sync`, which would put back the versions that are locked."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from .. import shell
from ..diagnostics import Remedy
from ..pyenv.requirements import allows
from ..pyenv.uv_project import UvProject


def lasting(remedy: Remedy, pins: Sequence[str], index: str | None, project: UvProject) -> Remedy:
    """The cure that installs these pins from this index, with the lock changed first where it has other versions."""
    locked = [requirement for requirement in map(Requirement, pins) if project.versions_of(requirement.name)]
    undone = [each for each in locked if not any(allows(each, version) for version in project.versions_of(each.name))]
    if not undone:
        return remedy
    where = [] if project.folder == Path.cwd() else ["--project", str(project.folder)]
    adding = ("uv", "add", *where, "--no-sync", *map(str, undone))
    if index and (strays := [each.name for each in undone if index not in project.indexes_of(each.name)]):
        return Remedy(_after_naming_the_index(remedy.sentence, strays, index, project, adding))
    return remedy._replace(sentence=f"{remedy.sentence}, and lock that", commands=(adding, *remedy.commands))


def _after_naming_the_index(
    sentence: str, names: Sequence[str], index: str, project: UvProject, adding: Sequence[str]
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
        *shell.lines([[word for word in adding if word != "--no-sync"]]),
    ]
    return "\n".join(lines)
