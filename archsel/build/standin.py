"""The stand-in for nvcc. It starts once for each compile, so it imports little."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple, NoReturn

from ..cuda import catalog
from ..cuda.targets import Target, ptx
from ..host import relay
from ..plan.retarget import retarget
from ..spec.options import FLAG_VARIABLES
from . import call as calls
from .call import LTO_FLAGS, TARGET_FLAGS, Call
from .setting import INSIDE_VARIABLE, SETTING_VARIABLE, Record, Setting


class Change(NamedTuple):
    targets: list[Target]
    added: list[str]
    removed: Sequence[str] = ()


def main(own_setting: str, words: list[str]) -> NoReturn:
    own, current = Setting.load(own_setting), os.environ.get(SETTING_VARIABLE, "")
    is_in_a_run = os.path.isfile(current)
    # The toolkit stays this stand-in's own: the build that cached its path has that toolkit's headers and libraries.
    setting = Setting.load(current)._replace(toolkit=own.toolkit, program=own.program) if is_in_a_run else own
    if os.environ.get(INSIDE_VARIABLE):
        relay.become([setting.program, *words])
    os.environ[INSIDE_VARIABLE] = "1"
    assert setting.toolkit.nvcc
    call = calls.read(os.environ.get(FLAG_VARIABLES[0], ""), words, os.environ.get(FLAG_VARIABLES[1], ""))
    asked = call.targets(setting.toolkit)
    change = change_for(call, asked, setting)
    if not change:
        relay.become([setting.toolkit.nvcc, *words])
    if change.removed and call.compiles and not is_in_a_run:
        print(f"archsel: building {' '.join(map(str, change.targets))}, as `archsel run` set up", file=sys.stderr)
    with ExitStack() as cleanup:
        remover = calls.Remover(change.removed, lambda text: _temporary(text, cleanup))
        os.environ.update({name: remover.from_text(os.environ[name]) for name in FLAG_VARIABLES if name in os.environ})
        command = [setting.toolkit.nvcc, *change.added, *remover.from_words(words)]
        status, said = relay.run(command)
    if call.makes_fatbin or call.has("ptx", "cubin") or status:
        output = "".join(call.values("o", "output-file")[-1:])
        failed = (said, command[:1] + change.added + _host_compiler_flags(call)) if status else ("", [])
        Record(call.compiles, asked, change.targets, os.getcwd(), output, *failed).log()
    relay.end_like(status)


def _host_compiler_flags(call: Call) -> list[str]:
    """What the advice for a failure depends on."""
    return [f"--{a.name}={a.value}" for a in call.arguments if a.name in ("ccbin", "compiler-bindir")]


def change_for(call: Call, asked: list[Target], setting: Setting) -> Change | None:
    """None for a call that passes through untouched."""
    header = ["--pre-include", setting.header] if setting.header and call.compiles else []
    targets = retarget(asked, setting.wanted, setting.toolkit)
    if not call.makes_fatbin:
        if targets and not all(catalog.builds(setting.toolkit, target) for target in asked):
            one = targets[0] if call.has("cubin") else ptx(targets[0].virtual)  # the lowest, whose PTX reaches all
            return Change([one], [_gencode(one, str(one)), *header], TARGET_FLAGS)
        return Change(asked, header) if call.compiles and call.has("ptx", "cubin") else None
    if not targets:
        return Change(asked, header)  # nvcc will say that it cannot build these
    change = _with_lto(call, targets) or Change(targets, [_gencode(t, str(t)) for t in targets], TARGET_FLAGS)
    return change._replace(added=[*change.added, *header])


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
    as_they_are = targets if call.links or ("sm" in kinds and not by_switch) else [t for t in targets if t.is_ptx]
    flags = [*(_gencode(t, f"lto_{t.arch}") for t in as_ir), *(_gencode(t, str(t)) for t in as_they_are)]
    return Change(targets, [*flags, "-rdc=true"] if by_switch else flags, (*TARGET_FLAGS, *LTO_FLAGS))


def _gencode(target: Target, code: str) -> str:
    return f"-gencode=arch=compute_{target.virtual},code={code}"


def _temporary(text: str, cleanup: ExitStack) -> str:
    import tempfile  # slow to import, and few calls need it

    file = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="archsel-"))  # noqa: SIM115
    file.write(os.fsencode(text))
    file.flush()
    return file.name
