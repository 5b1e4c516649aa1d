"""A matrix, and its cells."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

from ..cuda.drivers import Driver
from ..cuda.targets import Gpu
from ..diagnostics import Diagnostic, Place, warning
from ..spec.grammar import Spec

Values = dict[str, str]


class Targets(NamedTuple):
    spec: Spec
    place: Place


class Rule(NamedTuple):
    kind: str
    when: dict[str, Callable[[str], bool]]
    place: Place

    def matches(self, values: Values) -> bool:
        return all(key in values and holds(values[key]) for key, holds in self.when.items())


class Override(NamedTuple):
    rule: Rule
    targets: Targets | None
    extra: Values


class Promise(NamedTuple):
    rule: Rule
    gpus: tuple[Gpu, ...]
    level: str
    driver: Driver | None
    files: tuple[str, ...]


class Matrix(NamedTuple):
    path: str
    axes: dict[str, list[str]]
    targets: Targets
    overrides: list[Override]
    excludes: list[Rule]
    promises: list[Promise]
    artifact: tuple[str, Place] | None
    places: dict[tuple[str, str], Place]  # of each axis or `set` value
    notes: list[Diagnostic]


class Cell(NamedTuple):
    values: Values
    targets: Targets
    promises: list[Promise]

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.values.items())


def expand(matrix: Matrix) -> tuple[list[Cell], list[Diagnostic]]:
    """The cells that are built, and a warning for each rule that touches none."""
    cells, used = [], set[int]()
    for combination in itertools.product(*matrix.axes.values()):
        values, targets, rules = dict(zip(matrix.axes, combination, strict=True)), matrix.targets, []
        for override in matrix.overrides:
            if override.rule.matches(values):
                values |= override.extra
                targets = override.targets or targets
                rules.append(override.rule)
        if excluded := [rule for rule in matrix.excludes if rule.matches(values)]:
            used.update(map(id, excluded))
            continue
        promises = [promise for promise in matrix.promises if promise.rule.matches(values)]
        used.update(map(id, rules), (id(promise.rule) for promise in promises))
        cells.append(Cell(values, targets, promises))
    every = [*(override.rule for override in matrix.overrides), *matrix.excludes, *(p.rule for p in matrix.promises)]
    help = "correct its `when`, or remove it"
    return cells, [
        warning("unused-rule", f"this {r.kind} matches no cell", help).at(r.place) for r in every if id(r) not in used
    ]
