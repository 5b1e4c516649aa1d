"""A matrix, and its cells. Rules compare by identity, so that the cells that share them can share their answers."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..config.condition import Condition
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.versions import parse_cuda
from ..diagnostics import MISSPELT, ArchselError, Diagnostic, Place, did_you_mean, failure, nearest_word, warning
from ..spec.grammar import Spec
from ..text import quoted, shortened

MAX_TEXT = 32 << 20  # the keys and values of all cells
PLACEHOLDER = re.compile(r"\{(?P<name>[^{}]*)\}")

Values = dict[str, str]


class Choice(NamedTuple):
    """One value in a `when`."""

    text: str
    holds: Condition
    place: Place


@dataclass(frozen=True, eq=False)
class Targets:
    spec: Spec
    place: Place
    is_default: bool = False  # the project's own list, which is cut to each toolkit


@dataclass(frozen=True, eq=False)
class Rule:
    kind: str
    when: dict[str, Condition]
    choices: dict[str, list[Choice]]
    place: Place

    def matches(self, values: Values) -> bool:
        return all(key in values and holds(values[key]) for key, holds in self.when.items())


@dataclass(frozen=True, eq=False)
class Promise:
    rule: Rule
    machines: tuple[Machine, ...]
    level: Verdict
    files: tuple[str, ...]


class Override(NamedTuple):
    rule: Rule
    targets: Targets | None
    extra: Values
    only: tuple[str, ...]


class Matrix(NamedTuple):
    path: str
    axes: dict[str, list[str]]
    targets: Targets
    only: tuple[str, ...]
    overrides: list[Override]
    excludes: list[Rule]
    promises: list[Promise]
    artifact: tuple[str, Place] | None
    places: dict[tuple[str, str], Place]  # of each axis or `set` value
    notes: list[Diagnostic]


class Cell(NamedTuple):
    values: Values
    targets: Targets
    only: tuple[str, ...]
    promises: tuple[Promise, ...] = ()

    def __str__(self) -> str:
        return " ".join(f"{key}={shortened(value)}" for key, value in self.values.items())


def placeholder(name: str, values: Mapping[str, str]) -> str | None:
    if name in values:
        return values[name]
    if name in ("cuda_major", "cuda_minor"):
        major, minor = parse_cuda(values["cuda"])
        return str(major if name == "cuda_major" else minor)
    value = values.get(name.removesuffix("_nodot"))
    return value and value.replace(".", "")


def filled(template: str, values: Values, escape: Callable[[str], str] = str) -> str:
    """Braces that name no key stay as they are, and so does a shell's ${name}."""
    length = 0

    def value_of(match: re.Match[str]) -> str:
        nonlocal length
        value = (
            None if escape is str and template.endswith("$", 0, match.start()) else placeholder(match["name"], values)
        )
        length += len(value or "")
        if length > MAX_TEXT:
            raise _too_much_text()
        return match[0] if value is None else escape(value)

    return PLACEHOLDER.sub(value_of, template) if "{" in template else template


def expand(matrix: Matrix) -> tuple[list[Cell], list[Diagnostic]]:
    """The cells that are built, and a finding for each rule or value that touches none."""
    cells, used, text = [], set[Rule](), 0
    seen: dict[str, set[str]] = {}
    for combination in itertools.product(*matrix.axes.values()):
        cell, applied = _overridden(matrix, dict(zip(matrix.axes, combination, strict=True)))
        for key, value in cell.values.items():
            seen.setdefault(key, set()).add(value)
            text += len(key) + len(value) + 8
        if text > MAX_TEXT:
            raise _too_much_text()
        if excluded := [rule for rule in matrix.excludes if rule.matches(cell.values)]:
            used.update(excluded)
            continue
        promises = tuple(promise for promise in matrix.promises if promise.rule.matches(cell.values))
        used.update(applied, (promise.rule for promise in promises))
        cells.append(cell._replace(promises=promises))
    for key, value in matrix.places:  # a later override may have replaced what an earlier one tested
        seen.setdefault(key, set()).add(value)
    rules = [override.rule for override in matrix.overrides]
    rules += matrix.excludes
    rules += [promise.rule for promise in matrix.promises]
    return cells, [remark for rule in rules for remark in _idle(rule, rule in used, seen)]


def _overridden(matrix: Matrix, values: Values) -> tuple[Cell, list[Rule]]:
    targets, only, applied = matrix.targets, matrix.only, []
    for override in matrix.overrides:
        if override.rule.matches(values):
            for key, value in override.extra.items():
                values[key] = filled(value, values)
                if "{" in value and sum(map(len, values.values())) > MAX_TEXT:
                    raise _too_much_text()
            targets, only = override.targets or targets, override.only or only
            applied.append(override.rule)
    return Cell(values, targets, only), applied


def _idle(rule: Rule, is_used: bool, seen: Mapping[str, set[str]]) -> Iterator[Diagnostic]:
    """A rule may outlive its cells. But a promise that no cell keeps is broken, and a misspelt value is a mistake."""
    remarks = list(_idle_values(rule, seen))
    mistakes = [remark for remark in remarks if remark.severity == "error"]
    if is_used:
        yield from remarks
    elif mistakes:
        yield from mistakes
    else:
        make = failure if rule.kind == "promise" else warning
        message = f"this {rule.kind} matches no cell"
        yield make("unused-rule", message, "correct its `when`, or remove it").at(rule.place)


def _idle_values(rule: Rule, seen: Mapping[str, set[str]]) -> Iterator[Diagnostic]:
    for key, choices in rule.choices.items():
        known = seen.get(key, set())
        for choice in choices:
            if choice.text in known or _holds_for_any(choice, sorted(known)):
                continue
            values = sorted(known)[:100]
            make = failure if _is_misspelt(choice.text, values) else warning
            help = did_you_mean(choice.text, values, "correct it, or remove it")
            yield make("unused-rule", f"no cell has {key} {quoted(choice.text)}", help).at(choice.place)


def _is_misspelt(text: str, values: Sequence[str]) -> bool:
    """Whether it is nearly one of the values. Versions lie close together, so with a digit only case may differ."""
    if re.search("[0-9]", text):
        return text.lower() in map(str.lower, values)
    return bool(nearest_word(text, values, MISSPELT))


def _holds_for_any(choice: Choice, values: Sequence[str]) -> bool:
    try:
        return any(map(choice.holds, values))
    except ArchselError:  # a value that is no version, which the rule itself was never asked about
        return True


def _too_much_text() -> ArchselError:
    return ArchselError("too-large", f"the cells hold more than {MAX_TEXT >> 20} MB of text")
