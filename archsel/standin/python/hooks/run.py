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
