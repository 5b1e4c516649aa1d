"""Each cell's answer and the findings, as a table and as JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from ..audit.report import Report
from ..cuda.coverage import Verdict
from ..cuda.machines import Gpu
from ..cuda.targets import dotted
from ..diagnostics import Diagnostic
from ..plan.formats import spec_text
from ..plan.plan import Plan
from ..text import counted, shortened, table
from .model import Cell, Matrix


class Kept(NamedTuple):
    gpu: Gpu
    verdict: Verdict
    ok: bool


class Answer(NamedTuple):
    plan: Plan | None
    problem: str
    verdicts: tuple[Kept, ...]


def worst_of(verdicts: Iterable[Kept]) -> tuple[Kept, ...]:
    """For each GPU, its worst verdict, and whether every promise was kept."""
    worst: dict[Gpu, Kept] = {}
    for kept in dict.fromkeys(verdicts):
        before = worst.get(kept.gpu, kept)
        worst[kept.gpu] = Kept(kept.gpu, min(before.verdict, kept.verdict), before.ok and kept.ok)
    return tuple(worst.values())


class MatrixReport(Report):
    def __init__(self, matrix: Matrix, cells: list[tuple[Cell, Answer]], findings: Iterable[Diagnostic]) -> None:
        super().__init__(findings)
        self.matrix, self.cells, self.failures = matrix, cells, self._failures

    def rows(self) -> list[list[str]]:
        """Cells with the same answer share a row."""
        machines = (machine for promise in self.matrix.promises for machine in promise.machines)
        gpus = list(dict.fromkeys(machine.gpu for machine in machines))

        @cache
        def columns(answer: Answer) -> tuple[str, ...]:
            said = {gpu: str(verdict) if ok else f"{verdict} FAIL" for gpu, verdict, ok in answer.verdicts}
            targets = spec_text(answer.plan.targets) if answer.plan else ""
            summary = f"{targets} FAIL: {answer.problem}".strip() if answer.problem else targets
            return *(said.get(gpu, "-") for gpu in gpus), summary

        groups = defaultdict(list)
        for cell, answer in self.cells:
            groups[columns(answer)].append(cell)
        header = ["cells", "count", *(shortened(gpu.label) for gpu in gpus), "targets"]
        rows = ([self._label(cells), str(len(cells)), *said] for said, cells in groups.items())
        return [header, *rows]

    def _label(self, cells: list[Cell]) -> str:
        """The values of each axis that these cells do not span."""
        spans = {axis: dict.fromkeys(cell.values[axis] for cell in cells) for axis in self.matrix.axes}
        narrowed = [
            axis for axis, values in self.matrix.axes.items() if axis == "cuda" or len(spans[axis]) < len(values)
        ]
        return " ".join(shortened(f"{axis}={','.join(spans[axis])}") for axis in narrowed)

    def summary(self) -> str:
        return f"{counted(len(self.cells), 'cell')}, {counted(len(self.failures), 'failure')}"

    def _facts(self) -> dict[str, Any]:
        cells = [
            {
                "values": cell.values,
                "targets": list(map(str, answer.plan.targets)) if answer.plan else None,
                "problem": answer.problem or None,
                "gpus": [
                    {"capability": dotted(gpu.capability), "name": gpu.name, "verdict": str(verdict), "ok": ok}
                    for gpu, verdict, ok in answer.verdicts
                ],
            }
            for cell, answer in self.cells
        ]
        return {"cells": cells}

    def _lines(self) -> Iterator[str]:
        yield table(self.rows())

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.summary()}"
