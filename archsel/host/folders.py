"""Where archsel keeps its files."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from ..diagnostics import ArchselError


def cached(kind: str, *key: object) -> Path:
    """One for each key. All that is in it can be made again."""
    name = f"{kind}-{hashlib.sha256(ascii(key).encode()).hexdigest()[:12]}"
    return _base("XDG_CACHE_HOME", "~/.cache") / name


def data() -> Path:
    """What was fetched. Programs may be linked to it."""
    return _base("XDG_DATA_HOME", "~/.local/share")


def _base(variable: str, default: str) -> Path:
    folder = os.environ.get(variable) or os.path.expanduser(default)
    if folder == default:
        raise ArchselError("cannot-write", "this user has no home folder", f"set HOME or {variable}")
    return Path(folder, "archsel").absolute()
