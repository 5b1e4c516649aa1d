"""Targets in each tool's spelling."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ..cuda.targets import Target, machine_code, ptx
from ..diagnostics import ArchselError, printable

HALF_DEFINES = (
    "-DCUDA_HAS_FP16=1",
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
)


def nvcc_flags(targets: Sequence[Target]) -> list[str]:
    return [f"-gencode=arch=compute_{target.virtual},code={target}" for target in targets]


def torch_list(targets: Sequence[Target]) -> str:
    _refuse_mixed_pairs(targets, "PyTorch")
    for target in targets:
        if target.arch.suffix == "f":
            raise _cannot_say("PyTorch", f"the family target {target}", "--format nvcc or cmake")
        if target.is_ptx and not any(not other.is_ptx and other.virtual == target.arch for other in targets):
            raise _cannot_say("PyTorch", f"{target} without sm_{target.arch}", "--format nvcc or cmake")
    return spec_text(targets)


def cmake_list(targets: Sequence[Target]) -> str:
    _refuse_mixed_pairs(targets, "CMake")
    return ";".join(f"{target.arch}-{'virtual' if target.is_ptx else 'real'}" for target in targets)


FORMATS: dict[str, Callable[[Sequence[Target]], str]] = {
    "nvcc": lambda targets: " ".join(nvcc_flags(targets)),
    "torch": torch_list,
    "cmake": cmake_list,
}


def spec_text(targets: Iterable[Target]) -> str:
    """A short spec for any targets, which is a TORCH_CUDA_ARCH_LIST wherever PyTorch can say them."""
    targets = sorted(set(targets))
    return ";".join(
        str(target) if target.is_ptx else target.arch.dotted + ("+PTX" if ptx(target.arch) in targets else "")
        for target in targets
        if not (target.is_ptx and machine_code(target.arch) in targets)
    )


def table(rows: Sequence[Sequence[str]]) -> str:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def json_text(document: object, indent: int | None = 2) -> str:
    import json  # plain flags need not pay for it

    # GitHub's runner obeys ##[...] anywhere in a log.
    return json.dumps(document, indent=indent).replace("##[", "#\\u0023[")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _refuse_mixed_pairs(targets: Sequence[Target], tool: str) -> None:
    for target in targets:
        if target.virtual != target.arch:
            raise _cannot_say(tool, f"{target} compiled from compute_{target.virtual}", "--format nvcc")


def _cannot_say(tool: str, what: str, alternative: str) -> ArchselError:
    return ArchselError(
        "cannot-express",
        f"{tool}'s list has no spelling for {what}",
        f"use {alternative}; in a setup.py, put plan.flags() into extra_compile_args",
    )
