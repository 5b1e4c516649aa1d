"""Reads a matrix file. Every fault names its line."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import cache

from ..config import condition, yamlfile
from ..config.preset import read_spec
from ..config.yamlfile import Node
from ..cuda.drivers import parse_driver
from ..cuda.products import find_gpus
from ..cuda.targets import Gpu
from ..cuda.versions import catalog_toolkit
from ..diagnostics import ArchselError, Diagnostic, Place, did_you_mean, one_of, quoted
from .model import Matrix, Override, Promise, Rule, Targets

MAX_CELLS = 10_000
MAX_RULES = 200  # of each kind
OUTPUT_KEYS = ("nvcc_flags", "cmake_cuda_architectures", "torch_cuda_arch_list")
PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def load(path: str) -> Matrix:
    top = yamlfile.load(path, ["targets", "axes", "overrides", "exclude", "promises", "artifact"], ["targets", "axes"])
    reader = _Reader()
    axes = reader.axes(top["axes"])
    overrides = [reader.override(node, axes) for node in _rules(top, "overrides")]
    return Matrix(
        path,
        axes,
        _targets(top["targets"]),
        overrides,
        [reader.exclude(node) for node in _rules(top, "exclude")],
        [reader.promise(node) for node in _rules(top, "promises")],
        reader.artifact(top["artifact"]) if "artifact" in top else None,
        reader.places,
        reader.notes,
    )


def _rules(top: dict[str, Node], key: str) -> list[Node]:
    nodes = top[key].items(key) if key in top and top[key].value else []
    if len(nodes) > MAX_RULES:
        raise ArchselError("too-large", f"{key} has more than {MAX_RULES} rules", place=top[key].place)
    return nodes


def _targets(node: Node) -> Targets:
    spec = read_spec(node, None)
    for token in spec.tokens:
        if token.word in ("Auto", "Manual"):
            message = f"{token.word} depends on the machine, so a matrix cannot use it"
            raise ArchselError("not-allowed-here", message, "name the targets", token.span, node.place)
    return Targets(spec, node.place)


class _Reader:
    def __init__(self) -> None:
        self.keys: set[str] = set()  # the axes, and what overrides have set so far
        self.places: dict[tuple[str, str], Place] = {}
        self.notes: list[Diagnostic] = []

    def value(self, key: str, node: Node) -> str:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", key) or key in OUTPUT_KEYS:
            raise node.fault(
                f"{quoted(key)} cannot name a key of a cell", "use letters, digits, _ and -, and none of emit's keys"
            )
        text = node.text(key)
        self.keys.add(key)
        self.places.setdefault((key, text), node.place)
        return text

    def axes(self, node: Node) -> dict[str, list[str]]:
        nodes = node.mapping("axes")
        if "cuda" not in nodes:
            raise node.fault("axes has no `cuda`", "add it, in lower case, as in `cuda: [12.9, 13.0]`")
        if (cells := math.prod(len(axis.items(name)) for name, axis in nodes.items())) > MAX_CELLS:
            count = f"{cells:,}" if cells < 10**12 else "far more"
            raise ArchselError(
                "too-large", f"the axes make {count} cells, and the limit is {MAX_CELLS:,}", place=node.place
            )
        for name, axis in nodes.items():
            seen = set()
            for item in axis.items(name):
                if (text := self.value(name, item)) in seen:
                    raise item.fault(f"{name} repeats {quoted(text)}")
                if re.fullmatch(r"[0-9][\w.]*([,;\s]+[0-9][\w.]*)+", text) or (item is axis and "," in text):
                    raise item.fault(
                        f"{quoted(text)} is one value, but looks like several",
                        "put commas between them, and brackets around",
                    )
                seen.add(text)
        for item in nodes["cuda"].items("cuda"):
            with item.blamed():
                catalog_toolkit(item.text("cuda"), notes := list[Diagnostic]())
            self.notes += [note.at(item.place) for note in notes]
        return {name: [item.text(name) for item in axis.items(name)] for name, axis in nodes.items()}

    def rule(self, kind: str, node: Node, fields: dict[str, Node]) -> Rule:
        when = fields["when"].mapping("when", sorted(self.keys)) if "when" in fields else {}
        return Rule(kind, {key: _any_of(key, value) for key, value in when.items()}, node.place)

    def override(self, node: Node, axes: dict[str, list[str]]) -> Override:
        fields = node.mapping("an override", ["when", "targets", "set"], ["when"])
        if len(fields) == 1:
            raise node.fault("this override changes nothing", "give it `targets` or `set`, indented like `when`")
        rule, extra = self.rule("override", node, fields), {}
        for key, value in fields["set"].mapping("set").items() if "set" in fields else ():
            if key in axes or key == "targets":
                raise value.fault(f"`set` cannot change {key}", "it only adds keys; `targets` goes beside `set`")
            extra[key] = self.value(key, value)
        return Override(rule, _targets(fields["targets"]) if "targets" in fields else None, extra)

    def exclude(self, node: Node) -> Rule:
        return self.rule("exclusion", node, node.mapping("an exclusion", ["when", "reason"], ["when"]))

    def promise(self, node: Node) -> Promise:
        fields = node.mapping("a promise", ["gpus", "level", "when", "driver", "files"], ["gpus"])
        gpus, level, driver = list[Gpu](), "jit", None
        for item in fields["gpus"].items("gpus"):
            with item.blamed():
                gpus += find_gpus(item.text("gpus"), notes := list[Diagnostic]())
            self.notes += [note.at(item.place) for note in notes]
        if "level" in fields:
            with fields["level"].blamed():
                level = one_of(fields["level"].text("level"), ("jit", "native"), "level")
        if "driver" in fields:
            with fields["driver"].blamed():
                driver = parse_driver(fields["driver"].text("driver"))
        files = [item.text("files") for item in fields["files"].items("files")] if "files" in fields else []
        return Promise(self.rule("promise", node, fields), tuple(dict.fromkeys(gpus)), level, driver, tuple(files))

    def artifact(self, node: Node) -> tuple[str, Place]:
        pattern, known = node.text("artifact"), sorted({*self.keys, *(f"{key}_nodot" for key in self.keys)})
        for name in PLACEHOLDER.findall(pattern):
            if name not in known:
                raise node.fault(f"artifact names {{{name}}}, which is no axis", did_you_mean(name, known, ""))
        return pattern, node.place


def _any_of(key: str, node: Node) -> Callable[[str], bool]:
    with node.blamed():
        conditions = [
            (condition.on_cuda if key == "cuda" else condition.on_value)(item.text(key)) for item in node.items(key)
        ]

    @cache  # an axis has few values, and many cells
    def holds(value: str) -> bool:
        with node.blamed():
            return any(each(value) for each in conditions)

    return holds
