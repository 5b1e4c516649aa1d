"""What is in these built files, and will it run?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..binary import verdict
from ..binary.fatbin import Container
from ..binary.scan import Scan, package_folders
from ..cuda import coverage
from ..cuda.targets import Target, dotted, names
from ..cuda.versions import catalog_toolkit
from ..diagnostics import ArchselError, Diagnostic, note, one_of, printable, warning
from ..plan.fit import deduplicated, resolve
from ..plan.formats import counted, table
from ..selection.plans import GpusArgument, load_preset
from ..spec.expand import Host
from ..spec.grammar import SpecArgument, as_text, parse
from .audience import Audience, audience
from .findings import gpu_finding, target_findings

LEVELS = ("partial", "jit", "native")


class FileVerdict(NamedTuple):
    capability: str
    name: str
    verdict: str
    target: str | None
    reason: str | None
    failing_containers: int  # counted only when the verdict is partial

    def _row(self) -> tuple[str, ...]:
        gpu = f"{self.name} ({self.capability})" if self.name else self.capability
        failing = f"{counted(self.failing_containers, 'container')} cannot run" if self.failing_containers else ""
        return "", gpu, self.verdict, self.target or "", failing


class FileReport(NamedTuple):
    path: str
    targets: tuple[str, ...]
    containers: int
    counts: dict[str, int]  # how many containers hold each target
    gpus: tuple[FileVerdict, ...]
    missing: tuple[str, ...]  # of the required targets


class InspectReport:
    """True when every check holds. `str` gives the text, and `to_dict` the JSON document."""

    def __init__(
        self, files: list[FileReport], empty: list[str], unread: dict[str, str], notes: list[Diagnostic]
    ) -> None:
        self.files = tuple(files)
        self.no_gpu_code = tuple(empty)
        self.unread = unread
        self.notes = tuple(notes)
        self.ok = not any(remark.severity == "error" for remark in notes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "ok": self.ok,
            "files": [
                file._asdict()
                | {
                    "targets": list(file.targets),
                    "missing": list(file.missing),
                    "gpus": [g._asdict() for g in file.gpus],
                }
                for file in self.files
            ],
            "no_gpu_code": list(self.no_gpu_code),
            "unread": self.unread,
            "notes": [remark.to_dict() for remark in self.notes],
        }

    def _lines(self) -> Iterator[str]:
        for file in self.files:
            yield f"{file.path}: {counted(file.containers, 'container')}"
            yield "  " + "  ".join(f"{target} ({count})" for target, count in file.counts.items())
            yield from table([gpu._row() for gpu in file.gpus]).splitlines()
        yield from (f"{path}: no GPU code" for path in self.no_gpu_code)
        yield from (f"{path}: unread ({why})" for path, why in self.unread.items())

    def __str__(self) -> str:
        failures = (str(remark) for remark in self.notes if remark.severity == "error")
        return "\n".join([*map(printable, self._lines()), *failures])

    def __bool__(self) -> bool:
        return self.ok


def inspect(
    paths: Sequence[str],
    installed: bool,
    only: Sequence[str],
    gpus: GpusArgument,
    driver: object,
    level: str,
    require: SpecArgument,
    cuda: object,
    progress: Callable[[str], None] | None = None,
) -> InspectReport:
    level = one_of(level, LEVELS, "level")
    if not paths and not installed:
        raise ArchselError("bad-argument", "there is nothing to inspect", "give a path, or --installed")
    if gpus is None and (driver or level != "partial"):
        raise ArchselError("bad-argument", "--driver and --level have no GPU to judge", "add --gpu NAME or --gpu auto")
    notes: list[Diagnostic] = []
    judged = Audience((), None) if gpus is None else audience(as_text(gpus), driver, notes)
    required = [] if require is None else _required(require, cuda, notes)
    checking = bool(judged.gpus or required)
    files: list[FileReport] = []

    def visit(path: str, containers: list[Container]) -> None:
        if (verdict.any_kernels if checking else verdict.more_than_stubs)(containers):
            files.append(_file(path, containers, judged, level, required, notes))

    scan, empty = Scan(visit, only, progress), []
    for path in dict.fromkeys([*paths, *(package_folders() if installed else ())]):
        before = len(files), len(scan.unread)
        if scan.path(path) and before == (len(files), len(scan.unread)):
            empty.append(path)
    if not files and (checking or scan.unread or (only and not scan.matched)):
        unread = "".join(f"\n{path} is unread: {why}" for path, why in list(scan.unread.items())[:10])
        what = "--only matches no file" if only and not scan.matched else "no GPU code was found"
        raise ArchselError(
            "no-gpu-code", f"{what} in {', '.join(paths) or 'this environment'}", f"nothing was checked{unread}"
        )
    if checking and scan.unread:
        notes.append(
            warning("unread-file", f"{counted(len(scan.unread), 'file')} could not be read, and went unchecked")
        )
    if judged.driver:
        message = "PTX was checked against the driver; machine code's driver floor was not checked"
        notes.append(note("driver-floor", message, "a binary does not record the toolkit of its machine code"))
    return InspectReport(files, empty, scan.unread, notes)


def _required(require: SpecArgument, cuda: object, notes: list[Diagnostic]) -> list[Target]:
    spec = parse(as_text(require), "require")
    if spec.blank:
        raise ArchselError("bad-argument", "--require is empty, so it would let anything pass")
    # This machine's nvcc has no bearing on a file that was built elsewhere.
    picks, remarks = resolve(spec, Host(catalog_toolkit(cuda, notes) if cuda else None, load_preset))
    notes += remarks
    return list(deduplicated(picks)[0])


def _file(
    path: str,
    containers: list[Container],
    judged: Audience,
    level: str,
    required: list[Target],
    notes: list[Diagnostic],
) -> FileReport:
    held = [{entry.name: entry for entry in container.entries} for container in containers]
    tally = Counter(name for names_held in held for name in names_held)
    order = {name: (not name.startswith("sm"), name[0], entry.arch) for each in held for name, entry in each.items()}
    counts = {name: tally[name] for name in sorted(tally, key=order.__getitem__)}
    if unknown := sorted({kind for container in containers for kind in container.unknown_kinds}):
        notes.append(
            warning("unread-file", f"{path} has images of unknown kind ({names(unknown)}), which count for nothing")
        )
    verdicts = []
    for gpu in judged.gpus:
        outcome = verdict.judge(containers, gpu.capability, judged.driver)
        target = str(outcome.target) if outcome.target else None
        verdicts.append(
            FileVerdict(
                dotted(gpu.capability), gpu.name, outcome.verdict, target, outcome.reason or None, outcome.failing
            )
        )
        if outcome.verdict == "partial" or not coverage.meets(outcome.verdict, level):
            notes.append(gpu_finding(path, containers, outcome, gpu, judged.driver, level))
    missing, findings = target_findings(path, containers, required)
    notes += findings
    return FileReport(path, tuple(counts), len(containers), counts, tuple(verdicts), tuple(map(str, missing)))
