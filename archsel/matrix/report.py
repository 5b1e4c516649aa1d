"""Each cell's answer and the findings, as a table and as JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..cuda import coverage
from ..cuda.targets import Gpu, dotted
from ..diagnostics import Diagnostic
from ..plan.formats import counted, spec_text, table
from ..plan.plan import Plan
from .model import Cell, Matrix

Verdicts = dict[Gpu, tuple[str, bool]]  # the worst verdict, and whether every promise was kept


def record(verdicts: Verdicts, gpu: Gpu, verdict: str, kept: bool) -> None:
    worst, all_kept = verdicts.get(gpu, (verdict, True))
    verdicts[gpu] = min(worst, verdict, key=coverage.VERDICTS.index), kept and all_kept


class Answer(NamedTuple):
    plan: Plan | None
    problem: str
    verdicts: Verdicts


class MatrixReport:
    def __init__(self, matrix: Matrix, cells: list[tuple[Cell, Answer]], findings: Iterable[Diagnostic]) -> None:
        self.matrix, self.cells = matrix, cells
        self.notes = tuple(dict.fromkeys(findings))
        self.failures = [note for note in self.notes if note.severity == "error"]

    def rows(self) -> list[list[str]]:
        """Cells with the same answer share a row."""
        gpus = list(dict.fromkeys(gpu for promise in self.matrix.promises for gpu in promise.gpus))
        said: dict[int, tuple[str, ...]] = {}
        groups = defaultdict(list)
        for cell, answer in self.cells:
            if id(answer) not in said:
                verdicts = (answer.verdicts.get(gpu, ("-", True)) for gpu in gpus)
                targets = [spec_text(answer.plan.targets)] if answer.plan else []
                summary = " ".join(targets + [f"FAIL: {answer.problem}"] * bool(answer.problem))
                said[id(answer)] = (*(verdict if kept else f"{verdict} FAIL" for verdict, kept in verdicts), summary)
            groups[said[id(answer)]].append(cell)
        header = ["cells", "count", *(gpu.name or dotted(gpu.capability) for gpu in gpus), "targets"]
        return [header, *([self._label(cells), str(len(cells)), *columns] for columns, cells in groups.items())]

    def _label(self, cells: list[Cell]) -> str:
        """The values of each axis that these cells do not span."""
        spans = {axis: dict.fromkeys(cell.values[axis] for cell in cells) for axis in self.matrix.axes}
        narrowed = [
            axis for axis, values in self.matrix.axes.items() if axis == "cuda" or len(spans[axis]) < len(values)
        ]
        return " ".join(f"{axis}={','.join(spans[axis])}" for axis in narrowed)

    def summary(self) -> str:
        return f"{counted(len(self.cells), 'cell')}, {counted(len(self.failures), 'failure')}"

    def to_dict(self) -> dict[str, Any]:
        cells = [
            {
                "values": cell.values,
                "targets": list(map(str, answer.plan.targets)) if answer.plan else None,
                "problem": answer.problem or None,
                "gpus": [
                    {"capability": dotted(gpu.capability), "name": gpu.name, "verdict": verdict, "ok": kept}
                    for gpu, (verdict, kept) in answer.verdicts.items()
                ],
            }
            for cell, answer in self.cells
        ]
        return {"ok": bool(self), "cells": cells, "notes": [note.to_dict() for note in self.notes]}

    def __str__(self) -> str:
        return "\n".join([table(self.rows()), *map(str, self.failures), self.summary()])

    def __bool__(self) -> bool:
        return not self.failures
