"""Checks the axes whose meaning archsel knows: gcc, clang and torch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from ..cuda import catalog, pytorch
from ..cuda.targets import Pair, Toolkit, version_text
from ..cuda.versions import parse_cuda
from ..diagnostics import Diagnostic, Place, Remedy, failure, warning
from ..plan.formats import torchs_refusal
from ..plan.plan import Plan
from ..text import listed, quoted, shortened
from .model import Cell, Matrix

_RENAME = "give the axis another name"


def findings(
    matrix: Matrix, cells: Sequence[tuple[Cell, Plan | None]], toolkits: Mapping[str, Toolkit]
) -> Iterator[Diagnostic]:
    for key in ("gcc", "clang", "torch"):
        kinds = ((cell.values["cuda"], cell.values[key], plan) for cell, plan in cells if key in cell.values)
        for cuda, value, plan in dict.fromkeys(kinds):
            toolkit = toolkits[cuda]
            found = _torch(toolkit, value, plan) if key == "torch" else _host_compiler(cuda, toolkit, key, value)
            yield from (each.at(matrix.places.get((key, value), Place(matrix.path, 1))) for each in found)


def _host_compiler(cuda: str, toolkit: Toolkit, family: str, value: str) -> Iterator[Diagnostic]:
    limits = {version: getattr(release, family) for version, release in catalog.RELEASES.items()}
    major, limit = re.search("[0-9]{1,9}", value), limits.get(toolkit.release)
    limit = catalog.EARLIER_GCC_LIMITS.get(cuda, limit) if family == "gcc" else limit
    if not major or limit is None:
        why = f"{toolkit}'s limit for {family} is not known" if major else f"{family} {quoted(value)} has no version"
        remedy = Remedy.of("try it in that cell", ["archsel", "detect"])
        yield warning("unknown-limit", f"{why}, so it was not checked", remedy)
    elif int(major[0]) > limit:
        taking = (version for version, top in limits.items() if top and top >= int(major[0]))
        newer = next((f"CUDA {version_text(version)} or newer" for version in taking if version > toolkit.release), "")
        help = [f"use {family} {limit} or older", newer, "exclude these cells"]
        yield failure("host-compiler", f"{toolkit} does not accept {family} {shortened(value)}", help)


def _torch(toolkit: Toolkit, value: str, plan: Plan | None) -> Iterator[Diagnostic]:
    """Whether this official torch builds an extension with the cell's toolkit and targets."""
    release, name = pytorch.parse_release(value), f"torch {shortened(value)}"
    is_in_table = bool(re.match(r"\D*2\.[0-9]", value)) and release[:2] <= pytorch.RELEASES[-1][:2]
    cudas = _named_cudas(value)
    if is_in_table and not cudas:
        cudas = [build.cuda for build in pytorch.BUILDS if build.first[:2] <= release[:2] <= build.last[:2]]
    if cudas and toolkit.release[0] not in {major for major, _ in cudas}:
        made = listed(dict.fromkeys(map(version_text, cudas)), len(cudas))
        message = f"{name} has no build for CUDA {toolkit.release[0]}, and refuses {toolkit} for its extensions"
        help = [f"use one of its own: CUDA {made}", "exclude these cells", f"{_RENAME} if you build torch yourself"]
        yield failure("torch-mismatch", message, help)
    if not is_in_table:
        yield warning("unknown-limit", f"{name} is not in archsel's table, so it was not checked in full")
        return
    targets = plan.targets if plan else ()
    known = (target for target in targets if pytorch.takers(target.arch))
    if refused := [target for target in known if not pytorch.takes(release, target.arch)]:
        message = f"{name} would refuse TORCH_CUDA_ARCH_LIST: {torchs_refusal(refused)}"
        help = ["add an override for this torch", f"{_RENAME} if the build takes nvcc_flags"]
        yield failure("torch-refuses", message, help)


def _named_cudas(value: str) -> list[Pair]:
    """The CUDA that a version such as 2.9.0+cu126 names, if it names one."""
    tag = re.search(r"\+(cu[0-9]{2,3})$", value)
    return [parse_cuda(tag[1])] if tag else []
