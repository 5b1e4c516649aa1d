"""Keeps what a run builds out of the caches of pip, uv and ccache, and what they hold out of the run."""

from __future__ import annotations

import configparser
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ...host.folders import cached, nearest_existing
from ...process.children import run
from ...standin import uv
from ...standin.files import read_text
from ...standin.setting import UV_CACHE_VARIABLE
from ..survey import installs
from ..survey.command import Step, Tool
from ..survey.project import Survey

_PIPS_DOWNLOADS = ("http", "http-v2", "selfcheck")


def for_compilers(setting_file: Path) -> dict[str, str]:
    """ccache sees the project's flags, which are the same for every plan, so the setting joins its key."""
    ccache = shutil.which("ccache")
    own = os.environ.get("CCACHE_EXTRAFILES")
    if own is None and ccache:  # the variable hides the same setting in ccache's files
        answer = run([ccache, "--get-config", "extra_files_to_hash"])
        own = "" if answer.failure else answer.output.strip()
    return {"CCACHE_EXTRAFILES": os.pathsep.join(filter(None, [own, str(setting_file)]))}


def for_pip(private: Path, survey: Survey) -> dict[str, str]:
    """A cache for this run alone, with the usual one's downloads. The Python hook covers any other."""
    private.mkdir()
    usual = _pips_cache(survey)
    if usual is None:
        return {}
    for name in _PIPS_DOWNLOADS if _is_own(usual) else ():
        with suppress(OSError):
            (usual / name).mkdir(parents=True, exist_ok=True)
            (private / name).symlink_to(usual / name)
    return {"PIP_CACHE_DIR": str(private)}


def for_uv(survey: Survey, cleanup: ExitStack) -> tuple[Sequence[str], dict[str, str]]:
    """A cache for this run alone, with the usual one's downloads. Returns the command to start, and its variables."""
    command, named = survey.command, None
    steps = [step for step in survey.steps if step.tool == Tool.UV]
    if len(survey.steps) == 1 and steps and "--cache-dir" in " ".join(steps[0].arguments):
        count = len(steps[0].arguments)
        if list(command[-count:]) == list(steps[0].arguments):
            rest, named = uv.without_cache_option(command[-count:])
            command = [*command[:-count], *rest]
    usual = Path(os.path.abspath(named)) if named else _uvs_cache(steps)
    try:
        private = cleanup.enter_context(uv.private_cache(usual if _is_own(usual) else cached("uv")))
    except OSError:
        return command, {"UV_NO_CACHE": "1"}
    variables = dict.fromkeys(("UV_CACHE_DIR", UV_CACHE_VARIABLE), str(private))
    if not named and any(map(_escapes, steps)):
        variables["UV_NO_CACHE"] = "1"
    return command, variables


def _escapes(step: Step) -> bool:
    """Whether this uv names a cache of its own, and is not found through PATH, where its stand-in is."""
    names_a_cache = "UV_CACHE_DIR" in step.variables or uv.without_cache_option(step.arguments)[1]
    return bool(names_a_cache) and step.program != "uv"


def _is_own(folder: Path) -> bool:
    """Under sudo, files in another user's cache would spoil it."""
    existing = nearest_existing(folder)
    is_shared = bool(existing.stat().st_mode & 0o022)
    return os.access(existing, os.W_OK) and (existing.stat().st_uid == os.geteuid() or is_shared)


def _user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or os.path.expanduser(default)).absolute()


def _pips_cache(survey: Survey) -> Path | None:
    """Where pip's variables and files put its cache; None if they turn it off."""
    settings: dict[str, str] = {}
    for file in _pips_files(survey):
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error):  # pip will say so
            parser.read_string(read_text(str(file)))
        for section in filter(parser.has_section, ("global", "wheel", "install")):
            settings |= {name.replace("_", "-").lstrip("-"): value for name, value in parser.items(section)}
    if os.environ.get("PIP_NO_CACHE_DIR") or settings.get("no-cache-dir"):
        return None
    named = os.environ.get("PIP_CACHE_DIR") or settings.get("cache-dir")
    return Path(os.path.expanduser(named)).absolute() if named else _user_folder("XDG_CACHE_HOME", "~/.cache") / "pip"


def _pips_files(survey: Survey) -> Iterator[Path]:
    """Yield pip's files of settings, in the order in which each overrules the last."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep):
        yield Path(folder, "pip", "pip.conf")
    yield Path("/etc/pip.conf")
    if not named or not os.path.exists(named):
        yield Path(os.path.expanduser("~/.pip/pip.conf"))
        yield _user_folder("XDG_CONFIG_HOME", "~/.config") / "pip" / "pip.conf"
    python = installs.environment_name(survey.python_step) if survey.python_step else shutil.which("python")
    if python:
        yield Path(python).parent.parent / "pip.conf"
    if named:
        yield Path(named)


def _uvs_cache(steps: Sequence[Step]) -> Path:
    """The cache that uv says it would use. With no uv in sight, one that is there already, or else archsel's."""
    programs = [step.program for step in steps if os.path.basename(step.program) == "uv"]
    if program := next(filter(None, map(shutil.which, [*programs, "uv"])), None):
        folder = installs.project_folder(steps[0]) if steps else "."
        answer = run([program, "cache", "dir", "--color=never", "--project", folder])
        if not answer.failure and answer.output.strip() and not os.environ.get("UV_NO_CACHE"):
            return Path(answer.output.splitlines()[-1]).absolute()
    usual = Path(os.environ.get("UV_CACHE_DIR") or _user_folder("XDG_CACHE_HOME", "~/.cache") / "uv").absolute()
    return usual if usual.is_dir() else cached("uv")
