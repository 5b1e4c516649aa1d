"""Writes files that builds depend on."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from ..diagnostics import ArchselError


def write_if_changed(name: str, text: str) -> None:
    """Readers see the old text or the new, never a part; the same text leaves the timestamp alone."""
    data = text.encode()
    try:
        if Path(name).exists() and not Path(name).is_file():
            Path(name).write_bytes(data)  # a device or a pipe must not be replaced
            return
        path = Path(name).resolve()
        if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".archsel-") as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(data)
            if path.exists():
                draft.chmod(path.stat().st_mode)
            os.replace(draft, path)
    except OSError as error:
        raise ArchselError("cannot-write", f"cannot write {name}: {error.strerror}") from None
