"""Finds the files that a build would take for up to date, though they are not, and makes it build them again."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

from ...binary.linkage import Kind, kind_of, linkage_of
from ...standin.files import torch_at
from ...verdict.built import uses_cuda_or_torch
from ..ledger import FAILED, Entry, Ledger
from ..survey import git
from ..survey.project import Survey
from ..survey.tree import Identity, identity_of

_SECOND = 1_000_000_000


class OldFiles(NamedTuple):
    """What was in the command's folders before it started."""

    identities: dict[str, Identity]
    current: dict[str, Entry]  # a run built these with the same settings
    stale: set[str]
    unmoved: set[str]  # those stale ones whose time was not archsel's to set back


def sort_out(survey: Survey, ledger: Ledger, settings: str, is_fresh: bool) -> OldFiles:
    """Tell the files that this run may keep from those that it must build again. With `is_fresh`, it keeps none."""
    old = OldFiles(dict(survey.tree.binaries), {}, set(), set())
    for folder in survey.built_folders:
        for path in ledger.built_elsewhere(folder):
            identity = identity_of(path)
            if identity and ledger.get(path, identity):
                old.identities[path] = identity
    torch_version = survey.torch.version if survey.torch else ""
    versions = cache(_torch_version)
    for path, identity in old.identities.items():
        if path in survey.tree.binaries and not survey.builds(path):
            continue
        entry = ledger.get(path, identity) or _look_at(path, identity, ledger)
        has_other_torch = entry.torch_version and entry.torch_version != (torch_version or versions(entry.torch))
        if is_fresh or has_other_torch or entry.passed_for == FAILED:
            old.stale.add(path)
        elif entry.settings == settings:
            old.current[path] = entry
        elif entry.settings or entry.uses_cuda:
            old.stale.add(path)
    return old


@contextmanager
def set_back(paths: Collection[str], unmoved: set[str]) -> Iterator[None]:
    """Make these files older than their sources. Those that the command does not write get their times back.

    One that git tracks, or that has another owner or several links, is left alone and added to `unmoved`.
    """
    changed: dict[str, tuple[os.stat_result, int]] = {}
    unmoved.update(paths)
    try:
        for path in sorted(set(paths) - git.tracked(paths)):
            with suppress(OSError):
                status, kind = os.stat(path), kind_of(path)
                if kind and status.st_uid == os.geteuid() and status.st_nlink == 1:
                    changed[path] = status, _early_time(kind)
                    os.utime(path, ns=(status.st_atime_ns, _early_time(kind)))
                    unmoved.remove(path)
        yield
    finally:
        _restore(changed)


def _restore(changed: Mapping[str, tuple[os.stat_result, int]]) -> None:
    for path, (before, early) in changed.items():
        with suppress(OSError):
            if os.stat(path).st_mtime_ns == early:
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _early_time(kind: Kind) -> int:
    """A time in the first minute of 1970. A program is older still than its objects, which may have no source."""
    later_kinds = len(Kind) - list(Kind).index(kind)
    return later_kinds * 2 * _SECOND


def _look_at(path: str, identity: Identity, ledger: Ledger) -> Entry:
    """The entry of a file that no run built. It is kept, so that the next run need not open the file."""
    linkage = linkage_of(path)
    entry = Entry(*identity, uses_cuda=bool(linkage and uses_cuda_or_torch(linkage)))
    if linkage:
        ledger.put(path, entry)
    return entry


def _torch_version(folder: str) -> str:
    torch = torch_at(folder)
    return torch.version if torch else ""
