"""Other runs: one that this run is inside of, and those that build at the same time."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ..host.folders import lasting, standin_root
from ..standin import records
from ..standin.files import read_text
from ..standin.setting import INSIDE_VARIABLE, RECORDS_VARIABLE

_VARIABLES = "variables"  # in a folder of records: what that run set, and what was there before
_INNER = ".inner"  # and the files that a run inside it wrote


def leave_outer_run() -> str:
    """Undo an outer run's variables in this process, and return its folder of records; empty if there is none."""
    outer = os.environ.get(RECORDS_VARIABLE, "")
    changes = json.loads(read_text(os.path.join(outer, _VARIABLES)) or "{}") if outer else {}
    for name, (before, value) in changes.items():
        if os.environ.get(name) != value:
            continue  # the build has set its own
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
    os.environ.pop(INSIDE_VARIABLE, None)
    os.environ["PATH"] = os.pathsep.join(folder for folder in os.get_exec_path() if not standin_root(folder))
    return outer


def note_variables(folder: str, variables: Mapping[str, str]) -> None:
    """Write down what this run sets, for a run inside it. Only its user can read the folder."""
    changes = {name: (os.environ.get(name), value) for name, value in variables.items()}
    Path(folder, _VARIABLES).write_text(json.dumps(changes), "ascii")


def tell_outer_run(outer: str, written: Iterable[str]) -> None:
    if outer:
        with suppress(OSError):
            Path(outer, f"{os.getpid()}{_INNER}").write_text(json.dumps(list(written)), "ascii")


def written_by_inner_runs(folder: str) -> list[str]:
    paths = []
    for file in Path(folder).glob(f"*{_INNER}"):
        with suppress(ValueError):
            paths += json.loads(read_text(str(file)))
    return paths


@contextmanager
def announced(folder: str) -> Iterator[None]:
    """Let other runs find this one's records while it lasts."""
    link = lasting("running") / os.path.basename(os.path.dirname(folder))
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(folder)
    try:
        yield
    finally:
        link.unlink(missing_ok=True)


def written_by_other_runs(own: str) -> set[str]:
    """The outputs so far of the runs that are under way, but for the one with these records."""
    outputs = set()
    for link in lasting("running").glob("*"):
        folder = os.path.realpath(link)
        if folder != os.path.realpath(own):
            outputs |= {path for record in records.read(folder) for path in record.outputs}
    return outputs
