"""The packages of an environment and their compiled files, from its own records."""

from __future__ import annotations

import csv
import glob
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from ..diagnostics import Diagnostic, warning
from .python import Environment

_LOADABLE = re.compile(r"\.(so(\.[0-9.]+)?|pyd|dll|cubin|ptx|fatbin)$")
_NOT_LOADED = ("build", "dist", "node_modules", "site-packages", "__pycache__", "stubs")  # in a project's own folder


class Package(NamedTuple):
    name: str
    version: str | None  # None for files that no package owns
    files: list[str]
    requires: frozenset[str] = frozenset()  # by `normal` name
    source: tuple[str, ...] = ()  # pip's arguments for where it came from, if that was no index
    by_conda: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def packages(environment: Environment) -> tuple[list[Package], list[Diagnostic]]:
    """Each file belongs to the first that claims it. What a broken record leaves out still counts, under its folder."""
    found, notes = [], []
    records = [path for site in environment.sites for path in sorted(site.glob("*.*-info"))]
    for record in [*records, *sorted(environment.path.glob("conda-meta/*.json"))]:
        try:
            found.append(_from_conda(record) if record.suffix == ".json" else _from_pip(record))
        except (OSError, ValueError, csv.Error, KeyError, TypeError) as error:
            why = getattr(error, "strerror", None) or error
            notes.append(warning("unread-file", f"the record {record} is broken ({why})", "reinstall that package"))
    found += [package for site in environment.sites for package in _by_folder(site)]
    owned, result, names = set[str](), [], set[str]()
    for package in found:
        files = [file for file in dict.fromkeys(package.files) if file not in owned]
        owned.update(files)
        is_shadowed = package.version and not package.by_conda and normal(package.name) in names  # by an earlier site's
        names.add(normal(package.name))
        if not is_shadowed or os.path.commonpath([environment.sites[0], *files[:1]]) == str(environment.sites[0]):
            result.append(package._replace(files=files))
    return result, notes


def _from_pip(info: Path) -> Package:
    site, metadata = info.parent, _text(info / "METADATA") or _text(info / "PKG-INFO") or _text(info)
    head = metadata.partition("\n\n")[0]
    name, _, version = info.stem.partition("-")
    fields = dict(re.findall(r"^(Name|Version): *(\S+)", head, re.M))
    requires = frozenset(map(normal, re.findall(r"^Requires-Dist: *([\w.-]+)", head, re.M)))
    if info.suffix == ".egg-info":
        paths = [file for top in _text(info / "top_level.txt").split() for file in _modules_at(str(site / top))]
    else:
        paths = _recorded(info / "RECORD")
    hooks = [path for path in paths if path.endswith((".pth", "_finder.py"))]
    origin = json.loads(_text(info / "direct_url.json") or "{}")
    source = _source(origin if isinstance(origin, dict) else {})
    files = [path for path in paths if _LOADABLE.search(path)]
    if source[:1] == ("-e",):
        files += _editable(hooks) or list(_walk(source[1], _NOT_LOADED[1:]))
    return Package(fields.get("Name", name), fields.get("Version", version.partition("-")[0]), files, requires, source)


def _recorded(record: Path) -> list[str]:
    with open(record, encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.reader(file) if row]
    if not rows or any(len(row) < 2 or "\0" in row[0] for row in rows):
        raise ValueError("its RECORD is no list of files")
    names = (
        row[0]
        for row in rows
        if not row[0].endswith((".pyc", ".h")) and (not row[0].endswith(".py") or "/" not in row[0])
    )
    return [os.path.normpath(os.path.join(record.parent.parent, name)) for name in names]


def _source(origin: dict[str, Any]) -> tuple[str, ...]:
    url = str(origin.get("url", ""))
    if isinstance(vcs := origin.get("vcs_info"), dict):
        return (f"{vcs['vcs']}+{url}@{vcs['commit_id']}",)
    if isinstance(folder := origin.get("dir_info"), dict):
        path = unquote(urlsplit(url).path).removeprefix("/" if os.name == "nt" else "")
        return ("-e", path) if folder.get("editable") else (path,) if os.path.isdir(path) else ()
    return ()


def _editable(hooks: Iterable[str]) -> list[str]:
    """A .pth file names folders, and setuptools' finder maps each top-level name to a path."""
    files = []
    for hook in hooks:
        text = _text(Path(hook))
        mapping = re.search(r"^MAPPING.*", text, re.M)
        paths = re.findall(r": '([^']+)'", mapping[0]) if mapping else filter(os.path.isabs, text.splitlines())
        files += [file for path in paths for file in _modules_at(path)]
    return files


def _modules_at(path: str) -> list[str]:
    return [*_walk(path, _NOT_LOADED), *filter(_LOADABLE.search, glob.glob(f"{glob.escape(path)}.*"))]


def _from_conda(record: Path) -> Package:
    facts = json.loads(record.read_bytes())
    names = (name for name in facts.get("files", ()) if _LOADABLE.search(name) and "/stubs/" not in name)
    files = [os.path.normpath(record.parent.parent / name) for name in names]
    return Package(str(facts["name"]), str(facts["version"]), sorted(files, key=os.path.islink), by_conda=True)


def _by_folder(site: Path) -> Iterator[Package]:
    for path in sorted(site.iterdir()):
        if path.is_dir():
            yield Package(path.name, None, list(_walk(str(path), ("__pycache__",))))
        elif _LOADABLE.search(path.name):
            yield Package(path.name.partition(".")[0], None, [str(path)])
        elif path.suffix == ".pth":  # as `setup.py develop` leaves it
            for folder in filter(os.path.isabs, _text(path).splitlines()):
                yield Package(os.path.basename(folder), None, list(_walk(folder, _NOT_LOADED)))


def _walk(top: str, passed_over: tuple[str, ...]) -> Iterator[str]:
    waiting = [top]
    for folder in waiting:
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in passed_over and not entry.name.startswith((".git", ".venv", ".tox", ".cache")):
                    waiting.append(entry.path)
            elif not entry.name.endswith((".py", ".h")) and _LOADABLE.search(entry.name):
                yield entry.path


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""
