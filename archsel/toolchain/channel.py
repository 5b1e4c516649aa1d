"""conda-forge, or the mirror or folder that ARCHSEL_CHANNEL names."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..diagnostics import ArchselError
from ..host.folders import cached
from ..process import workers
from ..process.children import Child

VARIABLE = "ARCHSEL_CHANNEL"
PATIENCE = 180.0  # seconds without a sign of life


class Package(NamedTuple):
    name: str
    version: str
    build: str
    url: str
    size: int
    sha256: str


def name() -> str:
    """Fit to be shown."""
    return _without_secrets(os.environ.get(VARIABLE, "").strip() or "conda-forge")


def solve(orders: Sequence[Mapping[str, Sequence[str]]]) -> tuple[int, list[Package]] | None:
    """Which order the channel can meet first, and with what. Each has specs that are "required" and "optional"."""
    answer = _ask("solve", {"channel": _address(), "cache": str(cached("index")), "orders": orders}, lambda: 0)
    return None if answer["order"] is None else (answer["order"], [Package(**facts) for facts in answer["packages"]])


def download(packages: Sequence[Package], folder: Path, show: Callable[[str], None]) -> None:
    """Unpacks each into a folder of its name."""

    def unpacked() -> int:
        size = sum(path.lstat().st_size for path in folder.rglob("*"))
        show(f"fetching: {size / 1e6:,.0f} MB unpacked")
        return size

    _ask("download", {"folder": str(folder), "packages": [package._asdict() for package in packages]}, unpacked)


def _address() -> str:
    given = os.environ.get(VARIABLE, "").strip()
    if not given or "://" in given or given == "conda-forge":
        return given or "conda-forge"
    folder = Path(given).expanduser().absolute()
    if not folder.is_dir():
        raise ArchselError(
            "missing-file", f"{VARIABLE} names {folder}, which is no folder", "give a folder, or a mirror's URL"
        )
    return folder.as_uri()


def _ask(task: str, job: Mapping[str, object], progress: Callable[[], int]) -> dict[str, Any]:
    if not importlib.util.find_spec("rattler"):
        raise ArchselError(
            "download-failed",
            "fetching needs py-rattler, which is not installed beside archsel",
            "install it, or use a toolkit from NVIDIA",
        )
    with Child(workers.command("conda", task), {"ARCHSEL_JOB": json.dumps(job)}) as child:
        done, since = 0, time.monotonic()
        while not child.ends_within(1):
            if (now := progress()) != done:
                done, since = now, time.monotonic()
            elif time.monotonic() - since > PATIENCE:
                raise _failed(f"it sent nothing for {PATIENCE:g} s")
        answer = workers.answer(child.finish())
    if "error" in answer:
        raise _failed(answer["error"])
    return answer


def _failed(said: str) -> ArchselError:
    if full := re.search("No space left on device|Disk quota exceeded|File too large", said):
        help = "free some space, or point XDG_DATA_HOME and XDG_CACHE_HOME at another disk"
        return ArchselError("cannot-write", f"cannot store the download: {full[0]}", help)
    lines = re.findall(r"^\s*(?:\d+: )?(?!\s*Caused by)(\S.*)", _without_secrets(said), re.M)
    reason = ": ".join(dict.fromkeys([lines[0], lines[-1]]))  # what failed, and at bottom why
    help = f"check the network and HTTPS_PROXY, or name a mirror or a folder in {VARIABLE}"
    return ArchselError("download-failed", f"cannot fetch from {name()}: {reason[:400]}", help)


def _without_secrets(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@|(?<=/)t/[^/\s]+/", "", text)
