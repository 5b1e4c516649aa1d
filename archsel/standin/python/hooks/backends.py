"""Changes to setuptools."""

from __future__ import annotations

import tempfile
from typing import Any

from . import run


def build_afresh(module: Any) -> None:
    """Under --fresh, build each wheel in a new folder. Some scripts skip a file that exists, whatever its time."""
    finalize = module.build.finalize_options

    def finalize_in_a_new_folder(self: Any) -> None:
        if self.build_base == "build" and "bdist_wheel" in getattr(self.distribution, "commands", ()):
            self.build_base = tempfile.mkdtemp(dir=run.SETTING["scratch"])
        finalize(self)

    if run.SETTING["fresh"]:
        module.build.finalize_options = finalize_in_a_new_folder
