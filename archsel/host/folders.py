"""Where archsel keeps its files."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ..diagnostics import ArchselError

_STANDINS = "standins"
_STANDIN = rf".*/archsel/{_STANDINS}/run-[0-9a-f]{{12}}(?=/|$)"  # standin/preload.c knows this too
_PLAIN = r"[\w./+@-]+"  # Make, nvcc and the loader each split a path at some other character
_SHARED_FOLDERS = ("/var/tmp", "/tmp")


def cached(kind: str, *key: object) -> Path:
    """A place for this key in the cache. All that is there can be made again, and no build depends on it."""
    return _cache() / _name(kind, key)


def lasting(kind: str, *key: object) -> Path:
    """A place for this key that a build folder may remember, and from which programs can start."""
    return _lasting_folder() / _name(kind, key)


def data() -> Path:
    """The folder of what was fetched. Programs may be linked to it."""
    return _base("XDG_DATA_HOME", "~/.local/share")


def standin_root(path: str) -> str | None:
    """The top of the stand-ins' tree that this path lies in, if it lies in one."""
    found = re.match(_STANDIN, path)
    return found[0] if found else None


def nearest_existing(path: Path) -> Path:
    """This path, or the closest of its parents that is there."""
    return next(folder for folder in (path, *path.parents) if os.path.exists(folder))


def upwards(folder: str) -> Iterator[str]:
    """Yield this folder and each one above it, short of the root."""
    while folder.strip("/"):
        yield folder
        folder = os.path.dirname(folder)


def nearest_with(folder: str, *names: str) -> str:
    """This folder or the nearest above it that holds one of these names; empty if none does."""
    return next((each for each in upwards(folder) if any(os.path.lexists(f"{each}/{name}") for name in names)), "")


def _cache() -> Path:
    return _base("XDG_CACHE_HOME", "~/.cache")


def _name(kind: str, key: object) -> str:
    return f"{kind}-{hashlib.sha256(ascii(key).encode()).hexdigest()[:12]}"


def _lasting_folder() -> Path:
    if sys.platform != "linux":
        return _cache()
    for base in _bases():
        if _can_hold_programs(base / _STANDINS):
            return base / _STANDINS
    message = "no folder can hold the stand-ins: it must be writable, let programs start, and have a plain path"
    raise ArchselError("cannot-write", message, "point XDG_DATA_HOME at such a folder")


def _bases() -> Iterator[Path]:
    yield data()
    yield _cache()
    for shared in _SHARED_FOLDERS:
        own = Path(shared, f"archsel-{os.geteuid()}")
        with contextlib.suppress(OSError):
            own.mkdir(mode=0o700, exist_ok=True)
            if not own.is_symlink() and own.stat().st_uid == os.geteuid():  # anyone could have made it first
                yield own / "archsel"


def _can_hold_programs(folder: Path) -> bool:
    existing = nearest_existing(folder)
    if not re.fullmatch(_PLAIN, str(folder)) or not existing.is_dir() or not os.access(existing, os.W_OK):
        return False
    return not os.statvfs(existing).f_flag & os.ST_NOEXEC


def _base(variable: str, default: str) -> Path:
    folder = os.environ.get(variable) or os.path.expanduser(default)
    if folder == default:
        raise ArchselError("cannot-write", "this user has no home folder", f"set HOME or {variable}")
    return Path(folder, "archsel").absolute()
