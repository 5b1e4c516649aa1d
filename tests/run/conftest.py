import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def tools(monkeypatch):
    """Puts the test extra's cmake, ninja, meson and uv on PATH."""
    if sys.platform != "linux":
        pytest.skip("run needs Linux")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
