"""Finds nvcc, and asks it what it builds."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..cuda.targets import Arch, Pair, Toolkit, version_text
from ..diagnostics import ArchselError, Cure, Remedy, Span, fetching_toolkit
from ..process.children import Child, is_program, program, which

PathArgument = str | os.PathLike[str]

ARGUMENT = "--nvcc"  # as `detect` reports it
VARIABLES = ("CUDACXX", "CUDA_HOME", "CUDA_PATH")
FETCHED = "fetched"
_BUILD_ENVIRONMENT = r"build-env-|[\\/]builds-v[0-9]"  # pip's and build's; uv's


class Found(NamedTuple):
    path: str
    how: str


def find(explicit: PathArgument | None = None) -> Found | None:
    """The first nvcc in the documented order. A wrong setting is an error, not a reason to look further."""
    for name, value in [(ARGUMENT, os.fspath(explicit or "")), *_settings()]:
        if value.strip():
            path = _at(name, value)
            if not path:
                span = Span(name.lstrip("-"), value)
                raise ArchselError(
                    "bad-nvcc-path", f"{_origin(name)} leads to no nvcc", "correct it, or leave it unset", span
                )
            return Found(path, name)
    return next(_unasked(), None)


def require(explicit: PathArgument | None = None) -> Found:
    found = find(explicit)
    if not found:
        raise none_found(fetching_toolkit())
    return found


def none_found(remedy: Remedy) -> ArchselError:
    message = f"no nvcc was found; tried {', '.join([*VARIABLES, *STEPS])}"
    return ArchselError("no-nvcc", message, ("set CUDA_HOME", Cure.NVCC, remedy))


def every() -> Iterator[Found]:
    for name, value in _settings():
        if value.strip() and (path := _at(name, value)):
            yield Found(path, name)
    yield from _unasked()


def _settings() -> list[tuple[str, str]]:
    values = ((name, os.environ.get(name, "")) for name in VARIABLES)
    return [(name, value) for name, value in values if name != "CUDACXX" or not names_clang(value)]


def names_clang(command: str) -> bool:
    """Whether this value of a variable starts clang, which compiles CUDA too, and takes other flags than nvcc."""
    return os.path.basename(command.strip().partition(" ")[0]).startswith("clang")


def _at(setting: str, value: str) -> str | None:
    value = os.path.expanduser(value.strip().strip('"'))
    options = [program(os.path.join(value, "bin"), "nvcc")]
    if setting in (ARGUMENT, "CUDACXX"):
        options += [value, *which(value), value.split(" -")[0]]  # CMake lets flags follow the compiler
    return next((_unlinked(path) for path in options if is_program(path)), None)


def _unlinked(path: str) -> str:
    """Called through a link in another folder, nvcc loses its headers. A link to ccache must stay one."""
    real = os.path.realpath(path)
    leads_to_nvcc = os.path.islink(path) and os.path.basename(real).startswith("nvcc")
    return real if leads_to_nvcc else os.path.abspath(path)


def _unasked() -> Iterator[Found]:
    for how, step in STEPS.items():
        yield from (Found(_unlinked(path), how) for path in step() if is_program(path))


def _under(roots: Iterable[str]) -> list[str]:
    return [program(os.path.join(root, "bin"), "nvcc") for root in roots]


def _in_build_environment() -> list[str]:
    return _under(_wheel_roots(entry for entry in sys.path if re.search(_BUILD_ENVIRONMENT, entry)))


def _in_conda_prefix() -> list[str]:
    prefix = os.environ.get("CONDA_PREFIX")
    return _under([prefix, os.path.join(prefix, "Library")] if prefix else [])


def _in_wheels() -> Iterator[str]:
    """On archsel's own path, and then in the active environment, which under pipx is another."""
    yield from _under(_wheel_roots(sys.path))
    from ..pyenv.python import active_sites

    yield from _under(_wheel_roots(map(str, active_sites())))


def _in_store() -> list[str]:
    from . import store

    return _under(str(install.folder) for install in store.every(store.TOOLKITS))


def _in_usual_folders() -> list[str]:
    if sys.platform == "win32":
        installs = os.path.join(os.environ.get("PROGRAMFILES", ""), "NVIDIA GPU Computing Toolkit", "CUDA")
        return _under(_newest_first(installs, "v"))
    return _under(["/usr/local/cuda", "/opt/cuda", *_newest_first("/usr/local", "cuda-")])


# In the order of the search. Each step gives the paths where it would have an nvcc.
STEPS: dict[str, Callable[[], Iterable[str]]] = {
    "pip build environment": _in_build_environment,
    "PATH": lambda: which("nvcc"),
    "conda prefix": _in_conda_prefix,
    "pip wheels": _in_wheels,
    "usual folder": _in_usual_folders,
    FETCHED: _in_store,
}


def _wheel_roots(import_paths: Iterable[str]) -> list[str]:
    return [root for entry in import_paths for root in _newest_first(os.path.join(entry, "nvidia"), "cu")]


def _newest_first(folder: str, prefix: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    versions = [name for name in names if re.fullmatch(rf"{prefix}[0-9.]+", name)]
    versions.sort(key=lambda name: [int(part) for part in re.findall("[0-9]+", name)], reverse=True)
    return [os.path.join(folder, name) for name in versions]


def ask(found: Found) -> tuple[Toolkit, str]:
    """The toolkit, and nvcc's full version. Unlike --list-gpu-code, --help lists the a and f targets too."""
    with Child([found.path, "--help"]) as slow, Child([found.path, "--version"]) as quick:
        banner = quick.finish()
        release = release_in(banner.output)
        if banner.failure or not release:
            raise _broken(found, "--version " + (banner.complaint if banner.failure else "names no CUDA release"))
        usage = slow.finish()
    archs = frozenset(map(Arch.of, re.findall(r"'sm_([0-9]{2,3}[af]?)'", usage.output)))
    if usage.failure or not archs:
        raise _broken(found, "--help " + (usage.complaint if usage.failure else "lists no targets"))
    full = re.search(r"release [0-9.]+, V([0-9.]+)", banner.output)
    return Toolkit(release, archs, found.path), full[1] if full else version_text(release)


def release_in(banner: str) -> Pair | None:
    found = re.search(r"release (?P<major>[0-9]+)\.(?P<minor>[0-9]+)", banner)
    return (int(found["major"]), int(found["minor"])) if found else None


def _origin(how: str) -> str:
    return "the given path" if how == ARGUMENT else how


def _broken(found: Found, what: str) -> ArchselError:
    code = "bad-nvcc-path" if found.how in (ARGUMENT, *VARIABLES) else "broken-nvcc"
    help = ("repair it", "point CUDA_HOME at another", Cure.NVCC, Cure.CUDA)
    return ArchselError(code, f"{found.path} (from {_origin(found.how)}) is not a working nvcc: {what}", help)
