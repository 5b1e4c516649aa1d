"""The result of `select`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence

from ..cuda import catalog, coverage
from ..cuda.targets import Target, Toolkit, version_text
from ..diagnostics import ArchselError, ArchselWarning, Cure, Diagnostic, one_of, worded_errors
from ..spec.grammar import parse
from ..spec.numbers import SpecArgument, as_text, parse_minimum
from ..text import json_text, names, table
from . import formats, subset
from .picks import Picks, deduplicated

_THREADS_SINCE = (11, 2)
_FORMAT_FRONT = {Cure.FORMAT: "give nvcc plan.flags(), which can say every target"}


class Plan:
    """The targets to build. Get one from `archsel.select`."""

    def __init__(
        self, picks: Picks, notes: Iterable[Diagnostic], toolkit: Toolkit | None, source: str, files: Sequence[str]
    ) -> None:
        self._picks, merges = deduplicated(picks)
        self._files = files
        self.targets: tuple[Target, ...] = tuple(self._picks)
        self.notes: tuple[Diagnostic, ...] = tuple(dict.fromkeys([*notes, *merges]))
        self.toolkit = toolkit
        self.source = source

    @property
    def capabilities(self) -> tuple[int, ...]:
        """Each number once, in order, such as (80, 90)."""
        return tuple(sorted({target.arch.number for target in self.targets}))

    def flags(self, threads: int | None = None) -> list[str]:
        """nvcc's arguments. `threads` compiles that many targets at once; 0 is one for each core."""
        flags = formats.nvcc_flags(_nonempty(self))
        if threads is None:
            return flags
        if not str(threads).isdecimal():
            raise ArchselError("bad-argument", f"threads must be a whole number from 0 up, not {threads!r}")
        if self.toolkit and self.toolkit.release < _THREADS_SINCE:
            raise ArchselError("old-toolkit", f"{self.toolkit} has no --threads", "use CUDA 11.2 or newer, or omit it")
        return [*flags, f"--threads={threads}"]

    def format(self, format: str = "nvcc") -> str:
        """One line in a tool's spelling, such as "torch" or "cmake"; or a "json" document."""
        format = one_of(format, [*formats.FORMATS, "json"], "format")
        if format == "json":
            return as_json(self, self.flags(), self.notes)
        with worded_errors(_FORMAT_FRONT):
            text, notes = spelled(self, format)
        for remark in notes:
            if remark.code == "torch-refuses":  # a string has no notes, and this one changes what gets built
                warnings.warn(str(remark.worded(_FORMAT_FRONT)), ArchselWarning, stacklevel=2)
        return text

    def subset(self, spec: SpecArgument = None, *, minimum: str | float | None = None) -> Plan:
        """The plan for a kernel that has code for the targets in `spec`, or for those from `minimum` up."""
        entries = parse(as_text(spec), "subset")
        if entries.blank and not minimum:
            raise ArchselError("bad-argument", "subset needs a spec or a minimum")
        picks = self._picks if entries.blank else subset.matching(self._picks, entries, self.toolkit)
        picks = subset.from_floor(picks, parse_minimum(minimum), self.toolkit)
        notes = [*self.notes, *entries.notes, *subset.losses(self.targets, picks)]
        return Plan(picks, notes, self.toolkit, self.source, self._files)

    def supports(self, feature: str) -> bool:
        """Whether every target has "fp16", "fp16-atomics", "bf16", "tf32" or "fp8"."""
        first = catalog.FEATURES[one_of(feature, catalog.FEATURES, "feature")]
        return bool(self) and all(target.virtual.number >= first for target in self.targets)

    def __bool__(self) -> bool:
        return bool(self.targets)

    def __repr__(self) -> str:
        return f"<Plan {names(self.targets) or 'empty'}>"


# Functions, not methods, since every method of Plan is public.


def _nonempty(plan: Plan) -> Picks:
    if not plan:
        message = "the subset has no targets, and with no flags nvcc would build its own default"
        raise ArchselError("empty-plan", message, "leave this kernel out when the subset is empty")
    return plan._picks


def spelled(plan: Plan, format: str) -> formats.Spelled:
    return formats.FORMATS[format](_nonempty(plan))


def with_notes(plan: Plan, notes: Iterable[Diagnostic]) -> Plan:
    return Plan(plan._picks, notes, plan.toolkit, plan.source, plan._files)


def keeping_for(plan: Plan, capabilities: Iterable[int]) -> Plan:
    """The plan, in which no format may leave out a target that one of these GPUs runs."""
    picks = dict(plan._picks)
    for capability in capabilities:
        if target := coverage.chosen(picks, capability):
            picks[target] = tuple(origin._replace(in_bulk=False) for origin in picks[target])
    return Plan(picks, plan.notes, plan.toolkit, plan.source, plan._files)


def picks_of(plan: Plan) -> Picks:
    return plan._picks


def preset_files(plan: Plan) -> Sequence[str]:
    return plan._files


def as_json(plan: Plan, flags: Sequence[str], notes: Iterable[Diagnostic]) -> str:
    document = {
        "schema": 1,
        "targets": list(map(str, plan.targets)),
        "flags": flags,
        "notes": [remark.to_dict() for remark in notes],
        "source": plan.source,
        "cuda": version_text(plan.toolkit.release) if plan.toolkit else None,
        "capabilities": plan.capabilities,
    }
    return json_text(document)


def explanation(plan: Plan) -> str:
    rows = [("target", "asked for by")]
    for target, origins in plan._picks.items():
        rows.append((str(target), ", ".join(origin.word for origin in origins)))
    return f"spec from {plan.source}; {plan.toolkit or 'no toolkit'}\n{table(rows)}"
