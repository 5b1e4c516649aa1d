"""The build tools that a shell script calls, as far as its text tells without running it."""

from __future__ import annotations

import os
import re

from . import buildfiles
from .command import Step, Tool, steps_of

_OWN_FOLDER = r"""\$\((?:cd "?\$\()?dirname [^()\n]*(?:\$0|BASH_SOURCE)[^()\n]*\)(?:"? *(?:&&|;) *pwd\))?"""
_WITH_A_DEFAULT = r"\$\{([A-Za-z_]\w*):?[-=]([^\n{}]*)\}"
_MOST_TEXT = 100_000


def build_steps(step: Step) -> list[Step]:
    """Those of the script that this step starts. A line that depends on a variable is left out."""
    paths = [step.path(word) for word in (step.program, *step.arguments[:1]) if word.endswith(".sh")]
    if step.tool != Tool.OTHER or not paths:
        return []
    text = os.fsdecode(buildfiles.start_of(paths[0], _MOST_TEXT))
    text = re.sub(r"(?m)^\s*#.*|\0", "", text)
    text = re.sub(_OWN_FOLDER, lambda _: os.path.dirname(paths[0]), text)
    text = re.sub(_WITH_A_DEFAULT, lambda variable: os.environ.get(variable[1]) or variable[2], text)
    text = buildfiles.expanded(text)
    found = (each for each in steps_of(["sh", "-c", text], step.folder) if "$" not in each.folder)
    return [each for each in found if each.tool in (Tool.MAKE, Tool.CMAKE, Tool.MESON)]
