"""Python environments."""

from __future__ import annotations

import os
import sys


def own_package_folders() -> list[str]:
    folders = filter(os.path.isdir, sys.path)
    return [f for f in folders if f.endswith("-packages") or any(name.endswith(".dist-info") for name in os.listdir(f))]
