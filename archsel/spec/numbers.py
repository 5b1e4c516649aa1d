"""Capabilities as they are written, and the mistakes that are made in writing one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ..cuda import catalog, coverage
from ..cuda.targets import Arch, Target, Toolkit, ptx
from ..diagnostics import ArchselError, Cure, Diagnostic, Span, warning
from ..text import quoted

SpecArgument = str | float | Iterable[object] | None

# 8.6, 86, 9.0a, or a bare 8. From 11 on, a third part makes it a toolkit's version: 12.1.0.
NUMBER = r"(?:(?:[2-9]|10)\.[0-9]\.0|[0-9]{1,3}(?:\.[0-9])?[af]?)"
PAIR = r"\(\s*(?P<major>1?[0-9])\s*,\s*(?P<minor>[0-9])\s*\)"  # as PyTorch prints a capability
_WRAPPING = "[]'\" "


def arch_of(number: str) -> Arch:
    """From text that matches NUMBER."""
    arch = Arch.of("".join(number.split(".")[:2]))
    return Arch(arch.number * 10, arch.suffix) if "." not in number and arch.number < 20 else arch


def as_text(spec: SpecArgument) -> str:
    """From Python, a spec may also be a number, a list, or a capability as PyTorch gives it: (8, 9)."""
    if isinstance(spec, tuple) and (pair := re.fullmatch(PAIR, f"({','.join(map(str, spec))})")):
        return f"{pair['major']}.{pair['minor']}"
    if isinstance(spec, Target):
        return f"arch=compute_{spec.virtual},code={spec}"
    if isinstance(spec, bytes):
        return spec.decode(errors="replace")
    if isinstance(spec, Iterable) and not isinstance(spec, str):
        return ";".join(as_text(item) if isinstance(item, Iterable) else str(item) for item in spec)
    return "" if spec is None else str(spec)


def parse_number(text: str) -> Arch | None:
    """One capability with its suffix, written as in a spec."""
    text = text.strip().lower().removesuffix(".")
    if pair := re.fullmatch(PAIR, text):
        return Arch(int(pair["major"] + pair["minor"]))
    match = re.fullmatch(rf"(?:sm[_ ]?|compute_?|(?:gpu_|cuda_)?cc[:_ ]?)?(?P<number>{NUMBER})", text)
    return arch_of(match["number"]) if match else None


def parse_minimum(value: SpecArgument) -> int:
    if not (text := as_text(value)):
        return 0
    arch = parse_number(text)
    if not arch or arch not in catalog.ARCHS or arch.suffix:
        raise ArchselError("bad-argument", "minimum takes one capability", "write it as in 8.0", Span("minimum", text))
    return arch.number


def split_capabilities(words: Sequence[Span]) -> list[Diagnostic]:
    """Finds neighbours such as 8 and 6, which are likely one capability.

    Raises where they cannot be two, or where code for the two would not serve the one.
    """
    notes = []
    for first, second in pairwise(words):
        major = first.word.strip(_WRAPPING)
        if not (major.isdecimal() and len(major) <= 2):
            continue
        minor = re.fullmatch(r"(?P<digit>[0-9])(?P<suffix>[af]?)(?:\s*\+\s*ptx)?", second.word.lower().strip(_WRAPPING))
        if not minor or (meant := Arch(int(major + minor["digit"]), minor["suffix"])) not in catalog.ARCHS:
            continue
        span = first._replace(end=second.end)
        message = f"{quoted(span.word)} is read as two capabilities, {major}.0 and {minor['digit']}.0"
        help = f"if you meant one, write {meant.dotted}"
        if Arch(int(minor["digit"]) * 10) not in catalog.ARCHS or meant.number in catalog.APART:
            raise ArchselError("decimal-comma", message, help, span)
        notes.append(warning("decimal-comma", message, help, span))
    return notes


def check_exists(target: Target, toolkit: Toolkit | None, span: Span) -> None:
    """Refuses what no toolkit could ever build."""
    for arch in (target.arch, target.virtual):
        if arch not in catalog.ARCHS and not (toolkit and arch in toolkit.archs):
            raise unknown_arch(arch, span)
    (number, _), (base, suffix) = target.arch, target.virtual
    if suffix == "a":
        legal = target.arch == target.virtual
    elif suffix == "f":
        legal = coverage.runs_on(ptx(target.virtual), number)
    else:
        legal = base <= number
    if not legal:
        message = f"{target} cannot be compiled from compute_{target.virtual}"
        raise ArchselError("bad-gencode", message, f"write {target.arch.dotted}", span)


def unknown_arch(arch: Arch, span: Span) -> ArchselError:
    version, message = divmod(arch.number, 10), f"no known toolkit has an architecture {arch.dotted}"
    if Arch(arch.number) in catalog.ARCHS:
        first = min(known for known in catalog.ARCHS if known.suffix == arch.suffix)
        help = f"the suffix {arch.suffix} starts at {first.dotted}; write {Arch(arch.number).dotted}"
        return ArchselError("unknown-target", message, help, span)
    if not arch.suffix and (version in catalog.RELEASES or version == (12, 7)):
        return toolkit_version_error(span)
    nearest = sorted(catalog.CAPABILITIES, key=lambda number: abs(number - arch.number))[:3]
    return ArchselError("unknown-target", message, f"the nearest are {catalog.capability_list(sorted(nearest))}", span)


def toolkit_version_error(span: Span) -> ArchselError:
    message = f"{quoted(span.word)} is a CUDA toolkit version, not a compute capability"
    return ArchselError("toolkit-version", message, ["write a GPU's capability (8.6 for an RTX 3090)", Cure.CUDA], span)
