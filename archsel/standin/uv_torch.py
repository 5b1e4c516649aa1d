"""Learns which torch a `uv pip install` will leave, before uv builds anything against one."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from .setting import RECORDS_VARIABLE, UV_TORCH_VARIABLE

# With these, uv builds nothing in isolation, or could not be started twice.
_NEEDLESS = ("--dry-run", "--no-build", "--no-build-isolation", "--help", "-h", "-", "--", "/dev/stdin")
_PATIENCE = 3600  # seconds; it may clone repositories, and build their metadata
_MOST_OUTPUT = 64 << 20
_QUIET = r"^-[qUnv]+$"  # as in -qU


def prepare(uv: str, words: Sequence[str]) -> None:
    """Set the variables from which the run works out this uv's loans, and the one that spares it a download."""
    os.environ.pop(UV_TORCH_VARIABLE, None)
    if not os.path.isdir(os.environ.get(RECORDS_VARIABLE, "")) or "run" in words[:2]:
        return
    is_needless = any(word in _NEEDLESS or word.startswith(("/dev/fd/", "/proc/")) for word in words)
    may_spare = "build" in words or "install" in words
    if "pip" in words and "install" in words and not is_needless:
        may_spare = _try_dry(uv, words)
    if may_spare:
        os.environ.update(_placeholder(uv, words))


def _try_dry(uv: str, words: Sequence[str]) -> bool:
    """Note the torch that it will install, and return whether the placeholder would bind only projects in sight.

    A dependency, a constraint or --upgrade may replace torch. The real run finds this one's work in its cache.
    """
    sparing = _placeholder(uv, words)
    plan = _dry_run(uv, words, sparing)
    if plan is None and sparing:
        plan = _dry_run(uv, words, {})
    if plan is None:
        return False
    added = re.search(r"(?m)^ \+ (torch(?:==\S+| @ \S+))(?: \(from (\S+)\))?", plan)
    address = added and added[2] and f"torch @ {added[2]}"
    os.environ[UV_TORCH_VARIABLE] = address or (added[1] if added else "")
    if not (sparing := _placeholder(uv, words)):
        return False
    others = re.findall(r"(?m)^ \+ (?!torch==)([\w.-]+)==\S+$", plan)  # from an index, and perhaps as source alone
    return not others or _dry_run(uv, [*words, *(f"--only-binary={name}" for name in others)], sparing) is not None


def _dry_run(uv: str, words: Sequence[str], variables: Mapping[str, str]) -> str | None:
    """What uv says that it would do; None if it fails."""
    from ..process.children import Child

    loud = (re.sub(_QUIET, lambda flags: flags[0].replace("q", ""), word) for word in words if word != "--quiet")
    command = [uv, *(word for word in loud if word != "-"), "--dry-run"]
    with Child(command, {**variables, "NO_COLOR": "1"}, _MOST_OUTPUT) as child:
        outcome = child.finish(_PATIENCE)
    return None if outcome.failure else re.sub(r"\x1b\[[0-9;]*m", "", outcome.output)


def _placeholder(uv: str, words: Sequence[str]) -> dict[str, str]:
    from .python.hooks import run  # it reads the run's setting as it loads

    answer = run.ask("placeholder", program=uv, arguments=words, folder=os.getcwd(), variables=dict(os.environ))
    return dict(answer.get("variables", {}))
