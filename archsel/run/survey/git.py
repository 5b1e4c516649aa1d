"""Which files git tracks: those came with the project."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection
from functools import cache

from ...host.folders import nearest_with
from ...process.children import run


def tracked(paths: Collection[str]) -> set[str]:
    """Those among these files that a repository tracks."""
    by_repository = defaultdict(set)
    repository_of = cache(nearest_with)
    for path in paths:
        by_repository[repository_of(os.path.dirname(path), ".git")].add(path)
    found = set()
    for top, inside in by_repository.items():
        if top:
            # Listing files runs nothing of the repository's, so one that another user owns may be asked too.
            options = ["-c", "safe.directory=*", "-c", "core.fsmonitor=false"]
            listing = run(["git", "-C", top, *options, "ls-files", "-z"]).output
            found |= inside & {os.path.join(top, name) for name in listing.split("\0")}
    return found
