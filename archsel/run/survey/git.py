"""Which files git tracks: those came with the project."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection
from functools import cache

from ...process.children import run


def tracked(paths: Collection[str]) -> set[str]:
    """Those among these files that a repository tracks."""
    by_repository = defaultdict(set)
    repository_of = cache(_repository)
    for path in paths:
        by_repository[repository_of(os.path.dirname(path))].add(path)
    found = set()
    for top, inside in by_repository.items():
        if top:
            # Listing files runs nothing of the repository's, so one that another user owns may be asked too.
            options = ["-c", "safe.directory=*", "-c", "core.fsmonitor=false"]
            listing = run(["git", "-C", top, *options, "ls-files", "-z"]).output
            found |= inside & {os.path.join(top, name) for name in listing.split("\0")}
    return found


def _repository(folder: str) -> str:
    while folder.strip("/"):
        if os.path.lexists(os.path.join(folder, ".git")):
            return folder
        folder = os.path.dirname(folder)
    return ""
