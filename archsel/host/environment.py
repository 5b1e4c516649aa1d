"""Where the spec comes from, and what else in the environment bears on the build."""

from __future__ import annotations

import os
import re

from ..diagnostics import Diagnostic, warning
from ..spec import gencode
from ..spec.grammar import Spec, SpecArgument, as_text, parse

DEFAULT = "default"
SPEC_VARIABLES = {"TORCH_CUDA_ARCH_LIST": "torch", "CUDA_ARCH_NAME": "caffe2", "CUDAARCHS": "cmake"}
MANUAL_VARIABLES = ("CUDA_ARCH_BIN", "CUDA_ARCH_PTX")


def choose_spec(spec: SpecArgument, variable: str | None, default: SpecArgument, dialect: str | None) -> Spec:
    """The first source that is not empty."""
    sources = [
        ("argument", as_text(spec)),
        *((name, os.environ.get(name, "")) for name in (variable, *SPEC_VARIABLES) if name),
        (DEFAULT, as_text(default)),
        ("Auto", "Auto"),
    ]
    specs = (parse(text, source, dialect, SPEC_VARIABLES.get(source, "torch")) for source, text in sources)
    return next(spec for spec in specs if not spec.blank)


def manual() -> tuple[str, str]:
    return os.environ.get(MANUAL_VARIABLES[0], ""), os.environ.get(MANUAL_VARIABLES[1], "")


def surprises(spec: Spec) -> list[Diagnostic]:
    notes = []
    for name in MANUAL_VARIABLES:
        if os.environ.get(name, "").strip() and not any(token.word == "Manual" for token in spec.tokens):
            notes.append(
                warning("manual-ignored", f"{name} is set but unused", "set CUDA_ARCH_NAME=Manual, or unset it")
            )
    for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        if (flags := os.environ.get(name)) and re.search(gencode.ANY_TARGET_FLAG, flags):
            notes.append(
                warning("extra-targets", f"{name} adds targets to every build: {flags}", "move them to the spec")
            )
    return notes
