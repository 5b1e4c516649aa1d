"""The result of `inspect`, as attributes, text and JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ..binary.found import Unread
from ..cuda.machines import Machine
from ..cuda.targets import dotted, version_text
from ..diagnostics import Diagnostic
from ..text import counted, names, printable, table
from .files import Examined
from .report import Report, plain
from .sizes import Size, amount, sizes_table

_MOST_LISTED = 20


class FileVerdict(NamedTuple):
    capability: str
    name: str
    verdict: str
    target: str | None
    reason: str | None
    failing_containers: int  # counted only when the verdict is partial


class FileReport(NamedTuple):
    path: str
    targets: tuple[str, ...]
    containers: int
    counts: dict[str, int]  # how many containers hold each target
    gpus: tuple[FileVerdict, ...]
    missing: tuple[str, ...]  # of the required targets
    cuda: str | None


class Comparison(NamedTuple):
    path: str
    gained: tuple[str, ...]
    lost: tuple[str, ...]
    bytes_change: int  # of GPU code
    file_bytes_change: int | None  # None for a folder


class InspectReport(Report):
    def __init__(
        self,
        files: Sequence[Examined],
        machines: Sequence[Machine],
        empty: Iterable[str],
        unread: Iterable[Unread],
        sizes: Sequence[Size] | None,
        baseline: Comparison | None,
        notes: Iterable[Diagnostic],
    ) -> None:
        super().__init__(notes)
        self._examined, self._machines = files, machines
        self.files = tuple(map(_file_report, files))
        self.no_gpu_code = tuple(empty)
        self.unread = {found.path: found.why for found in unread}
        self.sizes = None if sizes is None else tuple(sizes)
        self.baseline = baseline

    def _facts(self) -> dict[str, Any]:
        facts = {"files": self.files, "no_gpu_code": self.no_gpu_code, "unread": self.unread}
        asked_for = {"sizes": self.sizes, "baseline": self.baseline}
        return {key: plain(value) for key, value in (facts | asked_for).items() if value is not None}

    def _lines(self) -> Iterator[str]:
        in_one_table = len(self.files) > 1 and len(self._machines) > 1
        for package, files in groupby(self._examined, lambda file: file.package):
            lines = "\n".join(line for file in files for line in self._file_lines(file, not in_one_table))
            yield f"{printable(package)}\n{textwrap.indent(lines, '  ')}" if package else lines
        yield from _cut([f"{path}: no GPU code" for path in self.no_gpu_code], "with no GPU code")
        yield from _cut([f"{path}: unread ({why})" for path, why in self.unread.items()], "unread")
        if in_one_table:
            yield f"\n{self._verdict_table()}"
        if self.sizes:
            yield f"\n{sizes_table(self.sizes)}"
        if self.baseline:
            yield f"\n{_comparison_table(self.baseline)}"

    def _file_lines(self, file: Examined, with_verdicts: bool) -> Iterator[str]:
        toolkit = f", CUDA {version_text(file.toolkit)}" if file.toolkit else ""
        yield printable(f"{_short(file)}: {counted(file.containers, 'container')}{toolkit}")
        yield "  " + "  ".join(f"{target} ({count})" for target, count in file.counts.items())
        rows = []
        for machine, found in file.assessments.items() if with_verdicts else ():
            failing = f"{counted(found.failing, 'container')} cannot run" if found.failing else ""
            rows.append(
                ("", self._label(machine, str(machine.gpu)), str(found.verdict), str(found.target or ""), failing)
            )
        yield from table(rows).splitlines()

    def _verdict_table(self) -> str:
        rows = [("file", *(self._label(machine, machine.gpu.label) for machine in self._machines))]
        several = len({file.package for file in self._examined}) > 1
        for package, files in groupby(self._examined, lambda file: file.package):
            indent = "  " if package and several else ""
            rows += [(package.rpartition("/")[2], *("" for _ in self._machines))] if indent else []
            for file in files:
                verdicts = (str(assessment.verdict) for assessment in file.assessments.values())
                rows.append((indent + _short(file), *verdicts))
        return table(rows)

    def _label(self, machine: Machine, gpu: str) -> str:
        differ = len({each.driver for each in self._machines}) > 1
        return f"{gpu}@{machine.driver_text}" if differ and machine.driver else gpu


def _file_report(file: Examined) -> FileReport:
    verdicts = tuple(
        FileVerdict(
            dotted(machine.capability),
            machine.gpu.name,
            str(found.verdict),
            found.target and str(found.target),
            found.reason or None,
            found.failing,
        )
        for machine, found in file.assessments.items()
    )
    cuda = file.toolkit and version_text(file.toolkit)
    missing = tuple(map(str, file.missing))
    return FileReport(file.path, tuple(file.counts), file.containers, file.counts, verdicts, missing, cuda)


def _short(file: Examined) -> str:
    return file.path.removeprefix(f"{file.package}/") if file.package else file.path


def _cut(lines: Sequence[str], what: str) -> Iterator[str]:
    yield from map(printable, lines[:_MOST_LISTED])
    if len(lines) > _MOST_LISTED:
        yield f"and {len(lines) - _MOST_LISTED:,} more {what}; the JSON lists all"


def _comparison_table(change: Comparison) -> str:
    def signed(size: int) -> str:
        return ("+" if size >= 0 else "") + amount(size)

    sizes = [f"GPU code {signed(change.bytes_change)}"]
    sizes += [] if change.file_bytes_change is None else [f"file {signed(change.file_bytes_change)}"]
    rows = [("baseline", change.path), ("gained", names(change.gained) or "-"), ("lost", names(change.lost) or "-")]
    return table([*rows, ("size", ", ".join(sizes))])
