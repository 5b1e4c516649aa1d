"""Presets: named lists of targets, keyed by toolkit version."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from ..cuda.targets import Toolkit
from ..diagnostics import ArchselError, Span, did_you_mean
from ..spec.grammar import Spec, parse
from ..spec.numbers import check_exists
from ..text import quoted
from . import condition, yamlfile

INSTALLED_TORCH = "installed-torch"
ANY_TOOLKIT = "any"
_IN_A_WHEEL, _IN_A_CHECKOUT = Path(__file__).with_name("presets"), Path(__file__).parents[2] / "presets"
_FOLDER = _IN_A_WHEEL if _IN_A_WHEEL.is_dir() else _IN_A_CHECKOUT


class Listing(NamedTuple):
    toolkits: str
    applies: condition.Condition | None
    text: str
    spec: Spec


class Preset(NamedTuple):
    name: str
    description: str
    source: str
    lists: list[Listing]
    path: str


def shipped() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def load(name: str, span: Span | None = None, folder: str = "", toolkit: Toolkit | None = None) -> Preset:
    if name.lower() in shipped():
        path = str(_FOLDER / f"{name.lower()}.yaml")
    elif name.lower().endswith((".yaml", ".yml")) or "/" in name or os.sep in name:
        path = os.path.join(folder, os.path.expanduser(name))
    else:
        known = [*shipped(), INSTALLED_TORCH]
        help = did_you_mean(name, known, f"use {', '.join(known)}, or a file such as ./mine.yaml")
        raise ArchselError("unknown-preset", f"there is no preset {quoted(name)}", help, span)
    top = yamlfile.load(path, ["description", "source", "targets"], ["targets"])
    keyed = top["targets"].value if isinstance(top["targets"].value, dict) else None
    lists = [_listing(key, node, toolkit) for key, node in (keyed or {ANY_TOOLKIT: top["targets"]}).items()]
    texts = {key: top[key].text(key) for key in ("description", "source") if key in top and top[key].value}
    return Preset(name, texts.get("description", ""), texts.get("source", ""), lists, path)


def _listing(toolkits: str, node: yamlfile.Node, toolkit: Toolkit | None) -> Listing:
    with node._replace(place=node.key_place or node.place).blamed():
        applies = None if toolkits == ANY_TOOLKIT else condition.on_cuda(toolkits)
    return Listing(toolkits, applies, node.joined("targets"), read_spec(node, toolkit))


def read_spec(node: yamlfile.Node, toolkit: Toolkit | None, key: str = "targets") -> Spec:
    """A `targets` value. Its mistakes are found now, with their line, whether or not this run comes to use it."""
    with node.blamed():
        spec = parse(node.joined(key), "targets")
        if spec.blank:
            raise node.fault(f"{key} is empty")
        for token in spec.tokens:
            for target in token.targets:
                check_exists(target, toolkit, token.span)
    return spec
