"""The run that this Python is part of."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import Any

FOLDER = os.environ["ARCHSEL_RUN_RECORDS"]

with open(os.path.join(FOLDER, "hook.setting"), "rb") as _file:
    SETTING: dict[str, Any] = json.load(_file)  # run/prepare/hook.py writes it


def tell(event: str, **facts: object) -> None:
    """Add to the run's records. run/events.py reads them."""
    line = json.dumps({"event": event, "python": sys.executable, "pid": os.getpid(), **facts})
    with contextlib.suppress(OSError), open(os.path.join(FOLDER, f"{os.getpid()}.event"), "a") as file:
        file.write(line + "\n")


def ask(question: str, **facts: object) -> dict[str, Any]:
    """Ask the run, and wait for its answer; an empty one if it has ended. run/serve/server.py answers."""
    import socket  # slow to import, and few Pythons ask

    with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as cleanup:
        folder = os.open(FOLDER, os.O_PATH)  # a socket's path must be short
        cleanup.callback(os.close, folder)
        line = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        line.settimeout(None)
        line.connect(f"/proc/self/fd/{folder}/{SETTING['socket']}")
        line.sendall(json.dumps({"question": question, **facts}).encode() + b"\n")
        answer: dict[str, Any] = json.load(cleanup.enter_context(line.makefile("rb")))
        return answer
    return {}
