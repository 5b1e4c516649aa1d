"""GitHub Actions' formats. Users' text is escaped so that it stays text in each."""

from __future__ import annotations

import html
import re

from ..diagnostics import ArchselError, Diagnostic, Place
from ..plan.plan import Plan, spelled
from ..text import json_text, printable
from .file import OUTPUT_KEYS
from .report import MatrixReport

MAX_JOBS = 256

_DATA = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_PROPERTY = _DATA | {ord(":"): "%3A", ord(","): "%2C"}


def include(report: MatrixReport) -> str:
    """One line for `fromJSON`."""
    if len(report.cells) > MAX_JOBS:
        message = f"the matrix has {len(report.cells):,} cells, and GitHub runs at most {MAX_JOBS} jobs from one"
        raise ArchselError("too-large", message, "exclude some, or split the file", place=Place(report.matrix.path, 1))
    cells = [
        cell.values
        | {
            key: _spelled(answer.plan, format)
            for key, format in zip(OUTPUT_KEYS, ("nvcc", "cmake", "torch"), strict=True)
        }
        for cell, answer in report.cells
        if answer.plan
    ]
    return json_text({"include": cells}, indent=None)


def _spelled(plan: Plan, format: str) -> str | None:
    try:
        text, notes = spelled(plan, format)
    except ArchselError:
        return None
    # A list that leaves a target out would fail `verify`, and one that PyTorch refuses would fail the build.
    return None if any(remark.code == "torch-refuses" for remark in notes) else text


def log_text(text: str) -> str:
    """The runner obeys ##[...] anywhere in a line."""
    return text.replace("##[", "## [")


def annotation(finding: Diagnostic) -> str:
    properties = {**(finding.place._asdict() if finding.place else {}), "title": f"archsel {finding.code}"}
    listed = ",".join(f"{key}={str(value).translate(_PROPERTY)}" for key, value in properties.items())
    lines = [finding.message, *([f"help: {finding.help}"] if finding.help else [])]
    text = "\n".join(map(printable, lines)).translate(_DATA)
    return log_text(f"::{'notice' if finding.severity == 'note' else finding.severity} {listed}::{text}")


def step_summary(report: MatrixReport) -> str:
    header, *rows = (f"| {' | '.join(map(_markdown, row))} |" for row in report.rows())
    rule = "|---" * (header.count("|") - 1) + "|"
    findings = [f"- {_markdown(f'{finding.place}: {finding.message}')}" for finding in report.failures]
    title = f"### {_markdown(report.matrix.path)}: {report.summary()}"
    return "\n".join([title, "", header, rule, *rows, "", *findings, ""])


def _markdown(text: str) -> str:
    escaped = html.escape(printable(text), quote=False)
    return re.sub(r"[\\`*_\[\]|~$@]|:(?=//)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", escaped)
