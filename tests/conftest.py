import os
import sys

import pytest
from support import GPUS, NVCCS, ROOT, run

SETTINGS = """TORCH_CUDA_ARCH_LIST CUDA_ARCH_NAME CUDA_ARCH_BIN CUDA_ARCH_PTX CUDAARCHS CUDACXX CUDA_HOME CUDA_PATH
NVCC_APPEND_FLAGS NVCC_PREPEND_FLAGS GITHUB_ACTIONS GITHUB_STEP_SUMMARY NO_COLOR CONDA_PREFIX"""


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path, request):
    for name in SETTINGS.split():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    elif not GPUS.gpus:
        (pytest.fail if os.environ.get("ARCHSEL_REQUIRE_GPU") else pytest.skip)(GPUS.why_none)


@pytest.fixture(params=NVCCS, ids=lambda toolkit: str(toolkit.version), scope="session")
def toolkit(request):
    """The default nvcc, and each one in ARCHSEL_TEST_NVCC."""
    return request.param


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Puts a shell script first on PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'fake'}{os.pathsep}{os.environ['PATH']}")

    def write(name, body):
        path = tmp_path / "fake" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    return write


@pytest.fixture
def no_nvcc(monkeypatch):
    monkeypatch.setattr("archsel.host.nvcc._unasked", lambda: iter(()))


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory):
    """A folder with archsel's sdist, and the wheel that was built from it."""
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("wheelhouse")
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    sdist = next(folder.iterdir())
    run(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-cache-dir", "-w", folder, sdist
    )
    return folder
