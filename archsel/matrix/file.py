"""Reads a matrix file. Every fault names its line."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise

from ..config import condition, yamlfile
from ..config.preset import read_spec
from ..config.yamlfile import Node
from ..cuda.coverage import Verdict
from ..cuda.drivers import Driver, parse_driver
from ..cuda.machines import Machine
from ..cuda.versions import catalog_toolkit
from ..diagnostics import ArchselError, Diagnostic, Place, Span, did_you_mean, failure
from ..selection.machines import fleet_machines
from ..spec.gpus import driver_doubts, parse_machines
from ..spec.numbers import split_capabilities
from ..text import quoted
from .model import PLACEHOLDER, Choice, Matrix, Override, Promise, Rule, Targets

MAX_CELLS = 10_000
MAX_RULES = 200  # of each kind
MAX_PATTERN = 1000
OUTPUT_KEYS = ("nvcc_flags", "cmake_cuda_architectures", "torch_cuda_arch_list")

_KEYS = ["targets", "default", "axes", "overrides", "exclude", "promises", "artifact", "only"]
_FOREIGN_KEYS = {"include": "add the value to its axis and `exclude` what you do not want; `overrides` adds keys"}
_CONDITIONS = {"cuda": condition.on_cuda, "gcc": condition.on_compiler, "clang": condition.on_compiler}


def load(path: str) -> Matrix:
    top = yamlfile.load(path, _KEYS, ["axes"], _FOREIGN_KEYS)
    if not (targets := _targets(top)):
        raise top["schema"].fault(
            "the file has no `targets`", "add it, or `default` for a list that is cut to each toolkit"
        )
    axes, places = _axes(top["axes"])
    override_nodes = _rules(top, "overrides")
    for node in override_nodes:
        places = _set_places(node, axes) | places
    keys, overrides = list(axes), []
    for node in override_nodes:  # each may test what an earlier one set
        overrides.append(_override(node, keys, {key for key, _ in places}))
        keys = list(dict.fromkeys([*keys, *overrides[-1].extra]))
    promises = [_promise(node, keys) for node in _rules(top, "promises")]
    return Matrix(
        path,
        axes,
        targets,
        _patterns(top, "only", keys),
        overrides,
        [_exclusion(node, keys) for node in _rules(top, "exclude")],
        [promise for promise, _ in promises],
        (_pattern(top["artifact"], "artifact", keys), top["artifact"].place) if "artifact" in top else None,
        places,
        [*_axis_notes(top["axes"].mapping("axes"), overrides), *(remark for _, notes in promises for remark in notes)],
    )


def _rules(top: dict[str, Node], key: str) -> list[Node]:
    nodes = top[key].items(key) if key in top and top[key].value else []
    if len(nodes) > MAX_RULES:
        raise ArchselError("too-large", f"{key} has more than {MAX_RULES} rules", place=top[key].place)
    return nodes


def _targets(fields: dict[str, Node]) -> Targets | None:
    if "targets" in fields and "default" in fields:
        raise fields["default"].fault("`default` takes the place of `targets`", "keep one of the two")
    key = "default" if "default" in fields else "targets"
    if not (node := fields.get(key)):
        return None
    spec = read_spec(node, None, key)
    for token in spec.tokens:
        if token.word in ("Auto", "Manual"):
            message = f"{token.word} depends on the machine, so a matrix cannot use it"
            raise ArchselError("not-allowed-here", message, "name the targets", token.span, node.place)
    return Targets(spec, node.place, is_default=key == "default")


def _value(key: str, node: Node) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", key) or key in OUTPUT_KEYS:
        help = "use letters, digits, _ and -, and none of emit's keys"
        raise node.fault(f"{quoted(key)} cannot name a key of a cell", help)
    return node.text(key)


def _axes(node: Node) -> tuple[dict[str, list[str]], dict[tuple[str, str], Place]]:
    nodes = node.mapping("axes")
    if "cuda" not in nodes:
        raise node.fault("axes has no `cuda`", "add it, in lower case, as in `cuda: [12.9, 13.0]`")
    if isinstance(include := nodes.get("include", node).value, list) and not all(
        isinstance(i.value, str) for i in include
    ):
        raise nodes["include"].fault("a matrix file has no `include`", _FOREIGN_KEYS["include"])
    if (cells := math.prod(len(axis.items(name)) for name, axis in nodes.items())) > MAX_CELLS:
        count = f"{cells:,}" if cells < 10**12 else "far more"
        raise ArchselError(
            "too-large", f"the axes make {count} cells, and the limit is {MAX_CELLS:,}", place=node.place
        )
    places = {}
    for name, axis in nodes.items():
        for item in axis.items(name):
            if (name, text := _value(name, item)) in places:
                raise item.fault(f"{name} repeats {quoted(text)}")
            if re.fullmatch(r"[0-9][\w.]*([,;\s]+[0-9][\w.]*)+", text) or (item is axis and "," in text):
                help = "put commas between them, and brackets around"
                raise item.fault(f"{quoted(text)} is one value, but looks like several", help)
            places[name, text] = item.place
    values = {name: [item.text(name) for item in axis.items(name)] for name, axis in nodes.items()}
    return values, places


def _axis_notes(axes: dict[str, Node], overrides: list[Override]) -> Iterator[Diagnostic]:
    for item in axes["cuda"].items("cuda"):
        with item.blamed():
            _, notes = catalog_toolkit(item.text("cuda"))
        yield from (remark.at(item.place) for remark in notes)
    for major, minor in pairwise(item.text("cuda") for item in axes["cuda"].items("cuda")):
        if re.fullmatch("1[0-9] [89]", f"{major} {minor}"):
            message = f"[{major}, {minor}] is read as two toolkits"
            help = f"write {major}.{minor} for one, or {major}.0 and {minor}.0 for two"
            yield failure("decimal-comma", message, help).at(axes["cuda"].place)
    is_heeded = any(override.targets and "targets" in override.rule.when for override in overrides)
    if "targets" in axes and not is_heeded:
        help = "give each of its values an override with `targets`, or give the axis another name"
        message = "an axis named targets does not change what is built"
        yield failure("targets-axis", message, help).at(axes["targets"].place)


def _rule(kind: str, node: Node, fields: dict[str, Node], keys: Collection[str]) -> Rule:
    when = fields["when"].mapping("when", keys) if "when" in fields else {}
    choices = {key: [_choice(key, item) for item in value.items(key)] for key, value in when.items()}
    return Rule(kind, {key: _any_of(choices[key], value) for key, value in when.items()}, choices, node.place)


def _choice(key: str, node: Node) -> Choice:
    with node.blamed():
        return Choice(node.text(key), _CONDITIONS.get(key, condition.on_value)(node.text(key)), node.place)


def _any_of(choices: list[Choice], node: Node) -> condition.Condition:
    @cache  # an axis has few values, and many cells
    def holds(value: str) -> bool:
        with node.blamed():
            return any(choice.holds(value) for choice in choices)

    return holds


def _override_fields(node: Node) -> dict[str, Node]:
    return node.mapping("an override", ["when", "targets", "default", "set", "only"], ["when"])


def _set_places(override: Node, axes: Collection[str]) -> dict[tuple[str, str], Place]:
    fields = _override_fields(override)
    extra = fields["set"].mapping("set") if "set" in fields else {}
    for key, node in extra.items():
        if key in axes or key == "targets":
            raise node.fault(f"`set` cannot change {key}", "it only adds keys; `targets` goes beside `set`")
    return {(key, _value(key, node)): node.place for key, node in extra.items()}


def _override(node: Node, earlier_keys: Collection[str], keys: Collection[str]) -> Override:
    fields = _override_fields(node)
    if len(fields) == 1:
        raise node.fault("this override changes nothing", "give it `targets`, `set` or `only`, indented like `when`")
    extra = fields["set"].mapping("set") if "set" in fields else {}
    return Override(
        _rule("override", node, fields, earlier_keys),
        _targets(fields),
        {key: value.text(key) for key, value in extra.items()},
        _patterns(fields, "only", keys),
    )


def _exclusion(node: Node, keys: Collection[str]) -> Rule:
    return _rule("exclusion", node, node.mapping("an exclusion", ["when", "reason"], ["when"]), keys)


def _promise(node: Node, keys: Collection[str]) -> tuple[Promise, list[Diagnostic]]:
    fields = node.mapping("a promise", ["gpus", "fleet", "level", "when", "driver", "files"])
    if "gpus" not in fields and "fleet" not in fields:
        raise node.fault("a promise has no `gpus`", "give it `gpus`, or `fleet` with a file")
    level, driver = Verdict.JIT, None
    if "level" in fields:
        with fields["level"].blamed():
            level = Verdict.level(fields["level"].text("level"), Verdict.JIT)
    if "driver" in fields:
        with fields["driver"].blamed():
            driver = parse_driver(fields["driver"].text("driver"))
    machines, notes = _machines(fields["gpus"], driver) if "gpus" in fields else ((), [])
    if "fleet" in fields:
        folder = os.path.dirname(node.place.file) or os.curdir  # so that no name asks a live cluster
        with fields["fleet"].blamed():
            more, remarks = fleet_machines([os.path.join(folder, fields["fleet"].text("fleet"))], driver)
        machines, notes = tuple(dict.fromkeys([*more, *machines])), [*notes, *remarks]
    promise = Promise(_rule("promise", node, fields, keys), machines, level, _patterns(fields, "files", None))
    return promise, [remark.at(node.place) for remark in [*notes, *driver_doubts(machines)]]


def _machines(node: Node, driver: Driver | None) -> tuple[tuple[Machine, ...], list[Diagnostic]]:
    text = ",".join(item.text("gpus") for item in node.items("gpus"))
    with node.blamed():
        spans = [Span("gpus", text, *word.span()) for word in re.finditer("[^,]+", text)]
        notes = split_capabilities(spans)
    machines = []
    for item in node.items("gpus"):
        with item.blamed():
            found, remarks = parse_machines(item.text("gpus"), driver)
        machines += found
        notes += [remark.at(item.place) for remark in remarks if remark.code != "decimal-comma" or not notes]
    return tuple(dict.fromkeys(machines)), notes


def _patterns(fields: dict[str, Node], key: str, keys: Collection[str] | None) -> tuple[str, ...]:
    items = fields[key].items(key) if key in fields else []
    return tuple(_pattern(item, key, keys) for item in items)


def _pattern(node: Node, what: str, keys: Collection[str] | None) -> str:
    """With `keys`, each placeholder must name one of them."""
    pattern = node.text(what)
    if len(pattern) > MAX_PATTERN:
        raise ArchselError("too-large", f"{what} is longer than {MAX_PATTERN:,} characters", place=node.place)
    if keys is not None:
        known = sorted({*keys, *(f"{key}_nodot" for key in keys), "cuda_major", "cuda_minor"})
        for name in PLACEHOLDER.findall(pattern):
            if name not in known:
                raise node.fault(f"{what} names {{{name}}}, which is no axis", did_you_mean(name, known, ""))
    return pattern
