"""Where the spec comes from, and what else in the environment bears on a build or a launch."""

from __future__ import annotations

import os
import re

from ..diagnostics import Diagnostic, note, warning
from ..spec import gencode
from ..spec.grammar import Spec, parse
from ..spec.options import FLAG_VARIABLES

DEFAULT = "default"
SPEC_VARIABLES = {"TORCH_CUDA_ARCH_LIST": "torch", "CUDA_ARCH_NAME": "caffe2", "CUDAARCHS": "cmake"}
MANUAL_VARIABLES = ("CUDA_ARCH_BIN", "CUDA_ARCH_PTX")
FORCE_JIT, DISABLE_JIT = ("CUDA_FORCE_PTX_JIT", "CUDA_FORCE_JIT"), ("CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT")


def choose_spec(argument: str, variable: str | None, default: str, dialect: str | None, ambient: bool) -> Spec:
    """The first source that is not empty, with notes on what else the environment holds."""
    variables = [name for name in (variable, *(SPEC_VARIABLES if ambient else ())) if name]
    sources = [
        ("argument", argument),
        *((name, _value(name)) for name in variables),
        (DEFAULT, default),
        ("Auto", "Auto"),
    ]
    specs = (parse(text, source, dialect, SPEC_VARIABLES.get(source, "torch")) for source, text in sources)
    spec = next(spec for spec in specs if not spec.blank)
    passed_over = [name for name in SPEC_VARIABLES if name not in variables and spec.source in (DEFAULT, "Auto")]
    help = f"set {variable} to choose the targets" if variable else ""
    notes = [
        note("ambient-ignored", f"this project does not read {name}", help) for name in passed_over if _value(name)
    ]
    return spec._replace(notes=(*notes, *_surprises(spec, ambient), *spec.notes))


def manual() -> tuple[str, str]:
    return _value(MANUAL_VARIABLES[0]), _value(MANUAL_VARIABLES[1])


def _first_on(names: tuple[str, ...]) -> str:
    return next((name for name in names if _value(name) == "1"), "")


def jit_bans() -> tuple[str, str]:
    """The variable that rules out machine code, and the one that rules out PTX; empty where none is set."""
    return _first_on(FORCE_JIT), _first_on(DISABLE_JIT)


def _value(name: str) -> str:
    text = os.environ.get(name, "")
    return text if text.strip() else ""


def _surprises(spec: Spec, ambient: bool) -> list[Diagnostic]:
    notes = []
    for name in MANUAL_VARIABLES if ambient else ():
        if _value(name) and not any(token.word == "Manual" for token in spec.tokens):
            notes.append(
                warning("manual-ignored", f"{name} is set but unused", "set CUDA_ARCH_NAME=Manual, or unset it")
            )
    for name in FLAG_VARIABLES:
        if (flags := _value(name)) and re.search(gencode.ANY_TARGET_FLAG, flags):
            notes.append(
                warning("extra-targets", f"{name} adds targets to every build: {flags}", "move them to the spec")
            )
    return notes
