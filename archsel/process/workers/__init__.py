"""Scripts that load native libraries in a child process, where a hang, a crash or a banner does no harm.

They are run by path and import nothing of archsel. Each prints one line: MARK, then JSON.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from ..children import Outcome

MARK = "archsel-answer:"
TIMEOUT = 30.0


def command(script: str, *arguments: str) -> list[str]:
    return [sys.executable, os.path.join(os.path.dirname(__file__), f"{script}.py"), MARK, *arguments]


def command_elsewhere(script: str, env: Mapping[str, str], *arguments: str) -> list[str]:
    """For another machine, which may have neither these files nor this Python."""
    python, path, *rest = command(script, *arguments)
    choose = '[ -x "$0" ] && exec "$0" "$@"; exec python3 "$@"'
    settings = [f"{name}={value}" for name, value in env.items()]
    with open(path, encoding="utf-8") as source:
        return ["env", *settings, "sh", "-c", choose, python, "-I", "-c", source.read(), *rest]


def answer(outcome: Outcome) -> dict[str, Any]:
    """What the worker said; it has "error" if it failed."""
    _, marked, rest = outcome.output.partition(MARK)
    if not marked or "\n" not in rest:
        return {"error": outcome.complaint or "gave no answer"}
    result: dict[str, Any] = json.loads(rest.partition("\n")[0])
    return result
