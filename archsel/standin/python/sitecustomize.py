"""Every Python under `archsel run` starts with this. It changes a few modules of build tools, as they are imported.

This folder is copied to the stand-ins' tree, imports nothing of archsel, and runs on Python 3.8 too.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every Python's start
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(__file__)

# Each module that is changed, and the file and function beside this one that does it.
_CHANGES = {
    "pip._internal.cache": ("frontends", "in_pip"),
    "pyproject_hooks": ("frontends", "follow_into_isolation"),
    "pep517": ("frontends", "follow_into_isolation"),
    "distutils.command.build": ("backends", "build_afresh"),
    "setuptools._distutils.command.build": ("backends", "build_afresh"),
}


class _Finder:
    """Finds those modules as usual, and changes each once it has loaded."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _CHANGES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if not spec or not hasattr(spec.loader, "exec_module"):
            return spec
        load = spec.loader.exec_module

        def load_and_change(module: "Any") -> None:
            load(module)
            if module.__name__ == name:  # one loader serves all of a zipped pip
                file, function = _CHANGES[name]
                getattr(_beside(file), function)(module)

        spec.loader.exec_module = load_and_change
        return spec


def _beside(file: str) -> "Any":
    """Import a file of this folder, which is not on sys.path."""
    if "_archsel" not in sys.modules:
        package = sys.modules["_archsel"] = type(sys)("_archsel")
        package.__path__ = [os.path.join(_FOLDER, "hooks")]
    return __import__("_archsel." + file, fromlist=["_"])


def _run_the_hidden_sitecustomize() -> None:
    """Run the one that Python would have found without archsel."""
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if os.path.isdir(os.environ.get("ARCHSEL_RUN_RECORDS", "")) and sys.version_info >= (3, 8):
    sys.meta_path.insert(0, _Finder())
_run_the_hidden_sitecustomize()
