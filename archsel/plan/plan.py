"""The result of `select`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..cuda import catalog
from ..cuda.targets import Target, Toolkit, names
from ..diagnostics import ArchselError, Diagnostic, one_of
from ..spec.grammar import SpecArgument, as_text, parse, parse_minimum
from . import formats, subset
from .fit import Picks, deduplicated

_THREADS_SINCE = (11, 2)


class Plan:
    """The targets to build. Get one from `archsel.select`."""

    def __init__(self, picks: Picks, notes: Iterable[Diagnostic], toolkit: Toolkit | None, source: str) -> None:
        self._picks, merges = deduplicated(picks)
        self.targets: tuple[Target, ...] = tuple(self._picks)
        self.notes: tuple[Diagnostic, ...] = tuple(dict.fromkeys([*notes, *merges]))
        self.toolkit = toolkit
        self.source = source

    def flags(self, threads: int | None = None) -> list[str]:
        """nvcc's arguments. `threads` compiles that many targets at once; 0 is one for each core."""
        flags = formats.nvcc_flags(self._nonempty())
        if threads is None:
            return flags
        if not str(threads).isdecimal():
            raise ArchselError("bad-argument", f"threads must be a whole number from 0 up, not {threads!r}")
        if self.toolkit and self.toolkit.release < _THREADS_SINCE:
            raise ArchselError("old-toolkit", f"{self.toolkit} has no --threads", "use CUDA 11.2 or newer, or omit it")
        return [*flags, f"--threads={threads}"]

    def format(self, format: str = "nvcc") -> str:
        """One line in the spelling of "nvcc", "torch" or "cmake", or a "json" document."""
        format = one_of(format, [*formats.FORMATS, "json"], "format")
        if format == "json":
            return as_json(self, self.flags())
        return formats.FORMATS[format](self._nonempty())

    def subset(self, spec: SpecArgument = None, *, minimum: str | float | None = None) -> Plan:
        """The plan for a kernel that has code for the targets in `spec`, or for those from `minimum` up."""
        entries = parse(as_text(spec), "subset")
        if entries.blank and not minimum:
            raise ArchselError("bad-argument", "subset needs a spec or a minimum")
        picks = self._picks if entries.blank else subset.matching(self._picks, entries, self.toolkit)
        picks = subset.from_floor(picks, parse_minimum(minimum), self.toolkit)
        return Plan(
            picks, [*self.notes, *entries.notes, *subset.losses(self.targets, picks)], self.toolkit, self.source
        )

    def supports(self, feature: str) -> bool:
        """Whether every target has "fp16", "bf16", "tf32" or "fp8"."""
        first = catalog.FEATURES[one_of(feature, catalog.FEATURES, "feature")]
        return bool(self) and all(target.virtual.number >= first for target in self.targets)

    def _nonempty(self) -> tuple[Target, ...]:
        if not self:
            message = "the subset has no targets, and with no flags nvcc would build its own default"
            raise ArchselError("empty-plan", message, "leave this kernel out when the subset is empty")
        return self.targets

    def __bool__(self) -> bool:
        return bool(self.targets)

    def __repr__(self) -> str:
        return f"<Plan {names(self.targets) or 'empty'}>"


def as_json(plan: Plan, flags: Sequence[str], more_notes: Sequence[Diagnostic] = ()) -> str:
    document = {
        "schema": 1,
        "targets": list(map(str, plan.targets)),
        "flags": flags,
        "notes": [remark.to_dict() for remark in (*plan.notes, *more_notes)],
        "source": plan.source,
        "cuda": str(plan.toolkit.version) if plan.toolkit else None,
    }
    return formats.json_text(document)


def explanation(plan: Plan) -> str:
    rows = [("target", "asked for by"), *((str(target), ", ".join(askers)) for target, askers in plan._picks.items())]
    return f"spec from {plan.source}; {plan.toolkit or 'no toolkit'}\n{formats.table(rows)}"
