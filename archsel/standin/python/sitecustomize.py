"""Every Python under `archsel run` starts with this. It keeps pip's built wheels out of any cache that pip is given.

It is copied to the stand-ins' tree, imports nothing of archsel, and runs on old Pythons too.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every Python's start
if TYPE_CHECKING:
    from typing import Any

_PIPS_CACHES = "pip._internal.cache"
_PRIVATE_CACHE = os.environ.get("ARCHSEL_RUN_PIP_CACHE")


class _PipFinder:
    """Finds pip's module of caches as usual, and changes it once it has loaded."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != _PIPS_CACHES:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)  # type: Any
        if not spec or not hasattr(spec.loader, "exec_module"):
            return None
        load = spec.loader.exec_module

        def load_and_change(module: "Any") -> None:
            load(module)
            if module.__name__ == _PIPS_CACHES:  # one loader serves all of a zipped pip
                _use_private_cache(module.WheelCache)
                _say_where_pip_runs()

        spec.loader.exec_module = load_and_change
        return spec


def _use_private_cache(wheel_cache: "Any") -> None:
    start = wheel_cache.__init__

    def start_privately(self: "Any", cache_dir: "Any", *others: "Any", **options: "Any") -> None:
        start(self, cache_dir and _PRIVATE_CACHE, *others, **options)

    wheel_cache.__init__ = start_privately


def _say_where_pip_runs() -> None:
    """The run then judges what was installed for this Python."""
    try:
        with open(os.path.join(os.environ["ARCHSEL_RUN_RECORDS"], str(os.getpid()) + ".python"), "wb") as file:
            file.write(os.fsencode(sys.executable))
    except (KeyError, OSError):  # the run is over
        pass


def _run_the_hidden_sitecustomize() -> None:
    """Run the one that Python would have found without archsel."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if _PRIVATE_CACHE:
    sys.meta_path.insert(0, _PipFinder())
_run_the_hidden_sitecustomize()
