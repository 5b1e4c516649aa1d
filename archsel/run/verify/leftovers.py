"""Old files that a command did not build again, though they are among its results."""

from __future__ import annotations

import os
import re

from ...binary.linkage import Kind, kind_of
from ..build import Build
from ..ledger import Ledger
from ..prepare.stale import OldFiles
from ..survey.command import Tool
from ..survey.tree import identity_of


def results_left_over(build: Build, old: OldFiles, ledger: Ledger) -> list[str]:
    """Those to judge. Any other old file is taken for a shipped one, or for one that the project has dropped."""
    has_results = bool(build.compiles or build.written) or any(entry.runs for entry in old.current.values())
    found = []
    for path in sorted(old.stale):
        if path in build.written or identity_of(path) != old.identities[path]:
            continue
        entry = ledger.get(path, old.identities[path])
        if entry and entry.command == build.key:
            is_result = path in old.unmoved or not has_results or _is_a_named_product(path, build)
        else:
            is_result = path in old.unmoved and not has_results and _is_made_here(path, build)
        if is_result:
            found.append(path)
    return found


def _is_a_named_product(path: str, build: Build) -> bool:
    """Whether it is a program or a library that the build's files still name, as a rule with no sources leaves it."""
    name = rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w.-])"
    is_named = any(re.search(name, text) for text in [" ".join(build.request.command), *build.survey.texts.values()])
    return is_named and kind_of(path) in (Kind.LIBRARY, Kind.PROGRAM)


def _is_made_here(path: str, build: Build) -> bool:
    """Whether Make or its like had nothing to do, and the file has its source in the project."""
    if build.records or not build.survey.has(Tool.MAKE, Tool.CMAKE):
        return False
    stem = os.path.basename(path).partition(".")[0]
    return any(os.path.basename(source) == f"{stem}.cu" for source in build.tree.cuda_sources)
