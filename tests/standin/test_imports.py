"""A stand-in starts for every compile, so what it loads is pinned."""

import sys

import pytest
from support import ROOT, run

LOADS = """import sys
package = sys.modules["archsel"] = type(sys)("archsel")
package.__path__ = [sys.argv[1]]
__import__("archsel.standin." + sys.argv[2])
print(*sys.modules)
"""
OWN = {"calls", "cuda", "diagnostics", "host", "plan", "process", "shell", "spec", "standin", "text"}
SLOW = {"subprocess", "tempfile", "dataclasses", "logging", "inspect", "click", "yaml"}


@pytest.mark.parametrize("kind", ["nvcc", "host"])
def test_a_call_that_succeeds_loads_little(kind):
    modules = run(sys.executable, "-I", "-S", "-c", LOADS, ROOT / "archsel", kind).stdout.split()
    assert {name.split(".")[1] for name in modules if name.startswith("archsel.")} <= OWN
    assert not SLOW & set(modules)
