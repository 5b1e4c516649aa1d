"""Keeps the files of a package while it is rebuilt, since its build may leave the kernels out."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ..pyenv.records import Package, listed_files


class Backup:
    def __init__(self, package: Package, folder: Path) -> None:
        self.package = package
        files = dict.fromkeys([*listed_files(package), *map(Path, package.files)])
        self._copies = {file: folder / str(index) for index, file in enumerate(filter(os.path.isfile, files))}
        folder.mkdir()
        for file, copy in self._copies.items():
            shutil.copy2(file, copy, follow_symlinks=False)

    def restore(self, replacement: Package | None) -> None:
        """Put them back, in place of those that the new install's record lists."""
        for file in [*(listed_files(replacement) if replacement else ()), *self._copies]:
            file.unlink(missing_ok=True)
        if replacement and replacement.record:
            shutil.rmtree(replacement.record.parent, ignore_errors=True)
        for file, copy in self._copies.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(copy, file, follow_symlinks=False)
