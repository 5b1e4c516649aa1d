"""Targets in each tool's spelling. A format is a function and a row of FORMATS."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from ..cuda import pytorch
from ..cuda.targets import Arch, Target, machine_code, ptx
from ..diagnostics import ArchselError, Cure, Diagnostic, note, warning
from ..text import names
from .picks import Picks

Spelled = tuple[str, list[Diagnostic]]

HALF_DEFINES = (
    "-DCUDA_HAS_FP16=1",
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
)


def nvcc_flags(targets: Iterable[Target]) -> list[str]:
    return [f"-gencode=arch=compute_{target.virtual},code={target}" for target in targets]


def spec_text(targets: Iterable[Target]) -> str:
    """A short spec for any targets, which is a TORCH_CUDA_ARCH_LIST wherever PyTorch can say them."""
    targets = sorted(set(targets))
    words = []
    for target in targets:
        if not target.is_ptx:
            words.append(target.arch.dotted + ("+PTX" if ptx(target.arch) in targets else ""))
        elif machine_code(target.arch) not in targets:
            words.append(str(target))
    return ";".join(words)


def with_machine_code(targets: Collection[Target]) -> list[Target]:
    """For the tools that have no PTX without its machine code."""
    return sorted({*targets, *(machine_code(target.arch) for target in targets if target.is_ptx)})


def _nvcc(picks: Picks) -> Spelled:
    return names(nvcc_flags(picks)), []


def _cmake(picks: Picks) -> Spelled:
    _refuse_mixed_pairs(picks, "CMake")
    return ";".join(f"{target.arch}-{'virtual' if target.is_ptx else 'real'}" for target in picks), []


def _torch(picks: Picks) -> Spelled:
    targets, notes = _paired(picks, "PyTorch")
    refused = [target for target in targets if target.arch not in pytorch.ACCEPTED]
    left_out = [target for target in refused if all(origin.in_bulk for origin in picks.get(target, ()))]
    kept = [target for target in targets if target not in left_out]
    if not kept:
        raise _cannot_say("PyTorch", names(left_out))
    if left_out:
        if any(target.is_ptx for target in left_out) and not any(target.is_ptx for target in kept):
            kept.append(ptx(Arch(max(kept).arch.number)))
        notes.append(note("torch-refuses", f"left out {names(left_out)}: {torchs_refusal(left_out)}"))
    written = [target for target in refused if target in kept]
    if never_taken := [target for target in written if not pytorch.takers(target.arch)]:
        raise _cannot_say("PyTorch", names(never_taken))
    if written:
        notes.append(warning("torch-refuses", torchs_refusal(written), ("remove it", Cure.FORMAT)))
    return spec_text(with_machine_code(kept)), notes


def _clang(picks: Picks) -> Spelled:
    """clang 19 embeds PTX for every target and later ones for none, so both ways are spelled out."""
    targets, notes = _paired(picks, "clang")
    offloads = [f"--offload-arch={target}" for target in targets if not target.is_ptx]
    included = [f"--cuda-include-ptx=sm_{target.arch}" for target in targets if target.is_ptx]
    return names([*offloads, "--no-cuda-include-ptx=all", *included]), notes


def _xla(picks: Picks) -> Spelled:
    """XLA's compute_90 is machine code and PTX."""
    targets, notes = _paired(picks, "XLA")
    archs = [target.arch for target in targets if not target.is_ptx]
    words = (f"compute_{arch}" if ptx(arch) in targets else f"sm_{arch}" for arch in archs)
    return ",".join(words), notes


def _bare(spell: Callable[[Arch], str]) -> Callable[[Picks], Spelled]:
    def format(picks: Picks) -> Spelled:
        _refuse_mixed_pairs(picks, "this format")
        native = {target.arch.number for target in picks if not target.is_ptx}
        archs = sorted({target.arch for target in picks if not target.is_ptx or target.arch.number not in native})
        left = names(target for target in picks if target.is_ptx)
        notes = [note("ptx-not-said", f"this format cannot say {left}, so PTX is up to its reader")] if left else []
        return ",".join(map(spell, archs)), notes

    return format


FORMATS: dict[str, Callable[[Picks], Spelled]] = {
    "nvcc": _nvcc,
    "torch": _torch,
    "cmake": _cmake,
    "clang": _clang,
    "xla": _xla,
    "numbers": _bare(str),
    "dotted": _bare(lambda arch: arch.dotted),
}


def _paired(picks: Picks, tool: str) -> tuple[list[Target], list[Diagnostic]]:
    """For a tool with no `f` and no PTX alone. PTX that archsel left alone gets its machine code."""
    _refuse_mixed_pairs(picks, tool)
    compiled_as = {target.virtual for target in picks if not target.is_ptx}
    added = []
    for target, origins in picks.items():
        if target.arch.suffix == "f":
            raise _cannot_say(tool, f"the family target {target}")
        if target.is_ptx and target.arch not in compiled_as:
            if any(origin.ptx_alone for origin in origins):
                raise _cannot_say(tool, f"{target} without sm_{target.arch}")
            added.append(machine_code(target.arch))
    notes = [note("added-target", f"added {names(added)}, since {tool} has no PTX without it")] if added else []
    return sorted([*picks, *added]), notes


def torchs_refusal(targets: Iterable[Target]) -> str:
    takers = {target.arch.dotted: pytorch.takers(target.arch) for target in targets}
    return "; ".join(
        f"only {releases} take {number}" if releases else f"no release of PyTorch takes {number}"
        for number, releases in takers.items()
    )


def _refuse_mixed_pairs(targets: Iterable[Target], tool: str) -> None:
    for target in targets:
        if target.virtual != target.arch:
            raise _cannot_say(tool, f"{target} compiled from compute_{target.virtual}")


def _cannot_say(tool: str, what: str) -> ArchselError:
    message = f"{tool} has no spelling for {what}"
    return ArchselError("cannot-express", message, ("choose other targets", Cure.FORMAT))
