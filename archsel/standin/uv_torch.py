"""Learns which torch a `uv pip install` will leave, before uv builds anything against one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from .setting import RECORDS_VARIABLE, UV_TORCH_VARIABLE

# With these, uv builds nothing in isolation, or could not be started twice.
_NEEDLESS = ("--dry-run", "--no-build", "--no-build-isolation", "--help", "-h", "-", "/dev/stdin")
_PATIENCE = 3600  # seconds; it may clone repositories, and build their metadata
_MOST_OUTPUT = 64 << 20
_QUIET = ("-q", "-qq", "--quiet")


def prepare(uv: str, words: Sequence[str]) -> None:
    """Set the variables from which the run works out this uv's loans, and the one that spares it a download."""
    os.environ.pop(UV_TORCH_VARIABLE, None)
    if not os.path.isdir(os.environ.get(RECORDS_VARIABLE, "")) or "run" in words[:2]:
        return
    is_needless = any(word in _NEEDLESS or word.startswith(("/dev/fd/", "/proc/")) for word in words)
    if "pip" in words and "install" in words and not is_needless:
        _try_dry(uv, words)
    if "build" in words or "install" in words:
        os.environ.update(_placeholder(uv, words))


def _try_dry(uv: str, words: Sequence[str]) -> None:
    """A dependency, a constraint or --upgrade may replace torch. The real run finds this one's work in its cache."""
    from ..process.children import Child

    place = words.index("install") + 1
    rest = [word for word in words[place:] if word not in _QUIET]
    command = [uv, *(word for word in words[:place] if word not in _QUIET), "--dry-run", *rest]
    with Child(command, _placeholder(uv, words) | {"NO_COLOR": "1"}, _MOST_OUTPUT) as child:
        outcome = child.finish(_PATIENCE)
    if not outcome.failure:
        added = re.search(r"(?m)^ \+ (torch(?:==\S+| @ \S+))(?: \(from (\S+)\))?", outcome.output)
        address = added and added[2] and f"torch @ {added[2]}"
        os.environ[UV_TORCH_VARIABLE] = address or (added[1] if added else "")


def _placeholder(uv: str, words: Sequence[str]) -> dict[str, str]:
    from .python.hooks import run  # it reads the run's setting as it loads

    answer = run.ask("placeholder", program=uv, arguments=words, folder=os.getcwd(), variables=dict(os.environ))
    return dict(answer.get("variables", {}))
