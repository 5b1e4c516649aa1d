"""Reads nvcc's own flags inside a spec, as the targets that nvcc would embed.

    gencode  ::= ["-gencode"] ("arch=" name "," "code=" codes | "code=" codes "," "arch=" name)
    arch     ::= "-arch" (name | "all" | "all-major" | "native")
    code     ::= "-code" codes
    codes    ::= "[" name {"," name} "]" | name {"," name}
    name     ::= ("sm" | "compute" | "lto") "_" number ["a" | "f"]

The patterns are for `re.VERBOSE`. Quotes and backslashes are spaces by the time that they are matched.
"""

from __future__ import annotations

import re

from ..cuda.targets import Arch, Target, machine_code, ptx
from ..diagnostics import ArchselError, Span
from ..text import quoted
from . import options


def _flag(names: tuple[str, ...]) -> str:
    return rf"--?(?:{'|'.join(names)})"


NAME = r"(?:sm|compute|lto)_[0-9]{2,3}[af]?\b"
_CODES = rf"\[[^\]]*\] | {NAME}(?:,{NAME})*"
_GAP = r"[\s=;,]+"  # a flag and its value may be items of a CMake or Python list
_ARCH, _CODE = rf"arch\s*=\s*(?P<arch>{NAME})", rf"code\s*=\s*(?P<codes>{_CODES})"

GENCODES = tuple(
    rf"(?:{_flag(options.GENCODE)}{_GAP})? {first} \s*,\s* {second}"
    for first, second in [(_ARCH, _CODE), (_CODE, _ARCH)]
)
ARCH_FLAG = rf"{_flag(options.ARCH)}{_GAP} (?P<arch>{NAME}|all-major|all|native)"
CODE_FLAG = rf"{_flag(options.CODE)}{_GAP} (?P<codes>{_CODES})"
VIRTUAL_ARCH_FLAG = rf"{_flag(options.ARCH)}{_GAP}compute_"
ANY_TARGET_FLAG = rf"(?<![\w-])(?:{_flag(options.GENCODE + options.ARCH + options.CODE)}\b|arch\s*=)"

_VALUE = r"""(?: "[^"]*" | '[^']*' | (?: [^\s;"',] | ,(?!-|arch=) )* )"""
OTHER_FLAG = rf"""(?P<flag>--?[A-Za-z][^\s;"',=]*) (?P<value>={_VALUE})?"""
NEXT_WORD = rf"""(?: \s+ | ["']?\s*[,;]\s* ) (?P<word>{_VALUE})"""


def _named(name: str, span: Span) -> Target:
    if not re.fullmatch(NAME, name):
        raise ArchselError(
            "bad-gencode", f"{quoted(name)} is not one of nvcc's targets", "write sm_86 or compute_86", span
        )
    kind, _, arch = name.partition("_")
    if kind == "lto":
        raise ArchselError("bad-gencode", f"{name} is link-time IR, which no GPU runs", f"write sm_{arch}", span)
    return (ptx if kind == "compute" else machine_code)(Arch.of(arch))


def listed(codes: str) -> list[str]:
    return re.findall(r"[^\s,\[\]]+", codes)


def paired(arch: str, codes: str, span: Span) -> list[Target]:
    """The targets of `arch=ARCH,code=CODES`."""
    virtual = _named(arch, span)
    if not virtual.is_ptx:
        raise ArchselError("bad-gencode", "arch= takes a virtual architecture", f"write compute_{virtual.arch}", span)
    targets = [_named(name, span) for name in listed(codes)]
    if not targets or any(target.is_ptx and target != virtual for target in targets):
        help = f"write code=sm_{virtual.arch} or code={arch}"
        raise ArchselError("bad-gencode", f"{arch} cannot give the code {quoted(codes)}", help, span)
    return [target if target.is_ptx else machine_code(target.arch, virtual.arch) for target in targets]


def shorthand(arch: str, span: Span) -> list[Target]:
    """The targets of `-arch=ARCH` with no `-code`. nvcc adds plain PTX beside a suffixed one."""
    target = _named(arch, span)
    return [target, ptx(target.arch), ptx(Arch(target.arch.number))]
