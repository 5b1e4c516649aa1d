"""Reads nvcc's own flags inside a spec, as the targets that nvcc would embed."""

from __future__ import annotations

import re

from ..cuda.targets import Arch, Target, machine_code, ptx
from ..diagnostics import ArchselError, Span

# Quotes and backslashes are spaces by the time that these are matched.
_NAME = r"(?:sm|compute|lto)_[0-9]{2,3}[af]?\b"
_CODES = rf"\[[^\]]*\]|{_NAME}(?:,{_NAME})*"
_GAP = r"[\s=;,]+"
_ARCH, _CODE = rf"arch\s*=\s*({_NAME})", rf"code\s*=\s*({_CODES})"
GENCODE = rf"(?:--?(?:gencode|generate-code){_GAP})?(?:{_ARCH}\s*,\s*{_CODE}|{_CODE}\s*,\s*{_ARCH})"
ARCH_FLAG = rf"--?(?:arch|gpu-architecture){_GAP}({_NAME}|all-major|all|native)"
CODE_FLAG = rf"--?(?:code|gpu-code){_GAP}({_CODES})"
ANY_TARGET_FLAG = r"(?<![\w-])(?:--?(?:gencode|generate-code|arch|gpu-architecture|code|gpu-code)\b|arch\s*=)"

# A flag's separate value must go with it, or the 8 of `--threads 8` would be read as 8.0.
_TAKES_VALUE = (
    r"-X\w+|-[DUILlotxO]|--?(?:threads|std|ccbin|include|isystem|maxrregcount|rdc|split-compile|default-stream|"
    r"diag-\w+|Werror|cudart|compress-mode|ftz|fmad|prec-\w+|optimize|\w+-options|compiler-bindir|pre-include|"
    r"include-path|define-macro|relocatable-device-code)"
)
_VALUE = r"""(?:"[^"]*"|'[^']*'|(?:[^\s;"',]|,(?!-|arch=))*)"""
OTHER_FLAG = rf"""(?:{_TAKES_VALUE})(?:\s+|["']?\s*[,;]\s*){_VALUE}|--?[A-Za-z][^\s;"',=]*(?:={_VALUE})?"""


def _named(name: str, span: Span) -> Target:
    if not re.fullmatch(_NAME, name):
        raise ArchselError("bad-gencode", f"'{name}' is not one of nvcc's targets", "write sm_86 or compute_86", span)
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
        raise ArchselError(
            "bad-gencode", f"{arch} cannot give code={codes}", f"write code=sm_{virtual.arch} or code={arch}", span
        )
    return [target if target.is_ptx else machine_code(target.arch, virtual.arch) for target in targets]


def shorthand(arch: str, span: Span) -> list[Target]:
    """The targets of `-arch=ARCH` with no `-code`. nvcc adds plain PTX beside a suffixed one."""
    target = _named(arch, span)
    return [target, ptx(target.arch), ptx(Arch(target.arch.number))]
