"""Old files that a command did not build again, though they are among its results."""

from __future__ import annotations

import os
import re

from ...binary.linkage import Kind, kind_of
from ..build import Build
from ..ledger import Ledger
from ..prepare.stale import OldFiles
from ..survey.tree import identity_of


def results_left_over(build: Build, old: OldFiles, ledger: Ledger) -> list[str]:
    """Those to judge. Any other old file is taken for a shipped one, or for one that the project has dropped."""
    has_results = bool(build.compiles or build.written) or any(entry.runs for entry in old.current.values())
    had_nothing_to_do = not has_results and not build.calls and any(step.builds_all for step in build.survey.steps)
    beside = [path for path in old.identities if had_nothing_to_do and not build.survey.builds(path)]
    found = []
    for path in sorted({*old.stale, *beside}):
        if path in build.written or identity_of(path) != old.identities[path]:
            continue
        entry = ledger.get(path, old.identities[path])
        if entry and entry.command == build.key:
            is_result = path in old.unmoved or not has_results or _is_a_named_product(path, build)
        elif not had_nothing_to_do:
            is_result = False
        elif path in old.stale:
            is_result = bool(entry and entry.settings) or build.survey.has_source_of(path) or _is_named(path, build)
        else:
            is_result = _is_a_named_product(path, build)
        if is_result:
            found.append(path)
    return found


def _is_a_named_product(path: str, build: Build) -> bool:
    """Whether it is no mere part, and the build's files still name it, as a rule with no sources leaves it."""
    return _is_named(path, build) and kind_of(path) in (Kind.IMAGE, Kind.LIBRARY, Kind.PROGRAM)


def _is_named(path: str, build: Build) -> bool:
    name = rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w.-])"
    return any(re.search(name, text) for text in [" ".join(build.request.command), *build.survey.texts.values()])
