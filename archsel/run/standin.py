"""The stand-in for nvcc. It starts once for each compile, so it imports little."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from typing import NoReturn

from ..cuda.targets import ptx
from ..host import relay
from ..spec.options import FLAG_VARIABLES
from . import call as calls
from .call import Call
from .change import Change, change_for, replacing
from .setting import INSIDE_VARIABLE, SETTING_VARIABLE, Record, Setting


def main(own_setting: str, words: list[str]) -> NoReturn:
    setting, is_in_a_run = _setting(own_setting)
    if os.environ.get(INSIDE_VARIABLE):
        relay.become([setting.program, *words])
    os.environ[INSIDE_VARIABLE] = "1"
    nvcc = setting.toolkit.nvcc
    assert nvcc
    call = calls.read(os.environ.get(FLAG_VARIABLES[0], ""), words, os.environ.get(FLAG_VARIABLES[1], ""))
    if call.does_nothing or not (call.compiles or call.links):
        relay.become([nvcc, *words])
    change = change_for(call, setting.wanted, setting.toolkit)
    if change.removed and call.compiles and call.makes_code and not is_in_a_run:
        print(f"archsel: building {' '.join(map(str, change.targets))}, as `archsel run` set up", file=sys.stderr)
    header = ["--pre-include", setting.header] if setting.header and call.compiles else []
    with ExitStack() as cleanup:
        remover = calls.Remover(change.removed, lambda text: _temporary(text, cleanup))
        os.environ.update({name: remover.from_text(os.environ[name]) for name in FLAG_VARIABLES if name in os.environ})
        rest = [*header, *remover.from_words(words)]
        status, said = relay.run([nvcc, *change.added, *rest])
        if not status and call.preprocesses and "CCACHE_DISABLE" in os.environ:  # which ccache sets for its compiler
            status = _preprocess_for_the_others(call, change, nvcc, rest, cleanup)
    if call.makes_code or status:
        compiles, asked = call.compiles and call.makes_code, call.targets(setting.toolkit)
        record = Record(nvcc, setting.toolkit.release, _folder(), call.output, compiles, asked, change.targets)
        (record._replace(status=status, complaint=said, words=[*change.added, *rest]) if status else record).log()
    relay.end_like(status)


def _setting(own_file: str) -> tuple[Setting, bool]:
    """And whether a run is under way."""
    own, current_file = Setting.load(own_file), os.environ.get(SETTING_VARIABLE, "")
    if not own:
        sys.exit(f"archsel: {own_file} was written by a later archsel. Upgrade, or configure the build anew")
    current = Setting.load(current_file) if os.path.isfile(current_file) else None
    if not current:
        return own, False
    # The toolkit stays this stand-in's own: the build that cached its path has that toolkit's headers and libraries.
    return current._replace(toolkit=own.toolkit, program=own.program), True


def _preprocess_for_the_others(call: Call, change: Change, nvcc: str, words: list[str], cleanup: ExitStack) -> int:
    """nvcc -E reads the source as its first target alone, so ccache would miss an edit under another's #if."""
    for virtual in list(dict.fromkeys(target.virtual for target in change.targets))[1:]:
        part = _temporary("", cleanup)
        without_output = calls.Remover(("o", "output-file")).from_words(words)
        status, _ = relay.run([nvcc, *replacing([ptx(virtual)]).added, *without_output, "-o", part])
        if status:
            return status
        with open(part, "rb") as text, open(call.output or os.dup(1), "ab") as whole:
            whole.write(text.read())
    return 0


def _folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # the build has removed it
        return ""


def _temporary(text: str, cleanup: ExitStack) -> str:
    import tempfile  # slow to import, and few calls need it

    file = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="archsel-"))  # noqa: SIM115
    file.write(os.fsencode(text))
    file.flush()
    return file.name
