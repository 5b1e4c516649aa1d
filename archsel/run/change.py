"""The flags that make one call of nvcc serve the plan. Whatever it does, it agrees with the compile that it serves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..cuda import catalog
from ..cuda.targets import Target, Toolkit, ptx
from ..plan.retarget import Wanted, for_compile_and_link, for_link, retarget
from .call import LTO_FLAGS, TARGET_FLAGS, Call


class Change(NamedTuple):
    targets: list[Target]
    added: Sequence[str] = ()
    removed: Sequence[str] = ()


def change_for(call: Call, wanted: Wanted, toolkit: Toolkit) -> Change:
    asked = call.targets(toolkit)
    if not call.compiles and not call.links:
        return Change([])
    if not call.compiles:
        targets = for_link(asked, wanted, toolkit)
    elif call.links and call.links_others:
        targets = for_compile_and_link(asked, wanted, toolkit)
    else:
        targets = retarget(asked, wanted, toolkit)
    if not targets:
        return Change(asked)  # nvcc will say that it cannot build these
    if not call.makes_one_image:
        return _with_lto(call, targets) or replacing(targets)
    if asked and all(catalog.builds(toolkit, target) for target in asked):
        return Change(asked)  # the project picks among such files by itself
    return replacing([targets[0] if call.has("cubin") else ptx(targets[0].virtual)])  # the lowest PTX reaches all


def replacing(targets: list[Target]) -> Change:
    return Change(targets, [_gencode(target, str(target)) for target in targets], TARGET_FLAGS)


def _with_lto(call: Call, targets: list[Target]) -> Change | None:
    """A compile gets link-time IR in place of machine code. nvcc takes -dlto there only beside a single -arch."""
    by_switch, kinds = call.has(*LTO_FLAGS), call.code_kinds
    if not call.compiles or not (by_switch or "lto" in kinds):
        return None
    machine_code = [target for target in targets if not target.is_ptx]
    if by_switch and len(machine_code) == 1:
        return Change(targets, [f"-arch={machine_code[0]}"], TARGET_FLAGS)
    # In one step, nvcc cannot optimise at link time for several targets; they get plain machine code.
    as_ir = [] if call.links else machine_code
    keeps_machine_code = call.links or ("sm" in kinds and not by_switch)
    as_they_are = [target for target in targets if keeps_machine_code or target.is_ptx]
    flags = [_gencode(target, f"lto_{target.arch}") for target in as_ir]
    flags += [_gencode(target, str(target)) for target in as_they_are]
    return Change(targets, [*flags, "-rdc=true"] if by_switch else flags, (*TARGET_FLAGS, *LTO_FLAGS))


def _gencode(target: Target, code: str) -> str:
    return f"-gencode=arch=compute_{target.virtual},code={code}"
