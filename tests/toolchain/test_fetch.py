"""`archsel toolkit` and `--download`, against a small channel of our own."""

import hashlib
import http.server
import io
import json
import os
import platform
import resource
import shlex
import subprocess
import sys
import tarfile
import threading
from functools import partial
from pathlib import Path

import pytest
from support import ARCHSEL, ROOT, cli, cli_error, cli_json, eventually, fatbin, run, write

pytest.importorskip("rattler")

SUBDIR = {"x86_64": "linux-64"}.get(platform.machine(), f"linux-{platform.machine()}")
NVCC = """#!/bin/sh
case $1 in
--version) echo "release {version}, V{version}.1";;
--help) echo "{archs}";;
--dryrun) echo "#$ _HERE_=${{0%/*}}"; echo "#$ INCLUDES=-I${{0%/*}}/../include";;
*) echo "nvcc {version}";;
esac
"""
ARCHS = {"12.2": "'sm_70' 'sm_80' 'sm_90'", "12.8": "'sm_70' 'sm_80' 'sm_90'", "13.0": "'sm_75' 'sm_80' 'sm_90'"}


def package(name, version, files, depends=()):
    facts = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": list(depends)}
    path = Path("channel", SUBDIR, f"{name}-{version}-0.tar.bz2")
    with tarfile.open(path, "w:bz2") as tar:
        for file, text in {"info/index.json": json.dumps(facts), **files}.items():
            info = tarfile.TarInfo(file)
            info.size, info.mode = len(text), 0o755
            tar.addfile(info, io.BytesIO(text.encode()))
    data = path.read_bytes()
    return path.name, facts | {"subdir": SUBDIR, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


@pytest.fixture(autouse=True)
def channel(monkeypatch, fake):
    """The machine's own nvcc is 13.0, and other installed ones are hidden."""
    Path("channel", SUBDIR).mkdir(parents=True)
    packages = []
    for version, archs in ARCHS.items():
        pin, inner = [f"cuda-version =={version}"], "targets/x86_64-linux"
        files = {"bin/nvcc": NVCC.format(version=version, archs=archs), "nvvm/bin/cicc": "x" * 100_000}
        packages += [
            package("cuda-version", version, {}),
            package("cuda-nvcc-impl", version, files | {f"{inner}/include/cuda_runtime.h": "h"}, pin),
            package(
                "libcublas-dev", version, {f"{inner}/include/cublas_v2.h": "h", f"{inner}/lib/libcublas.so": "l"}, pin
            ),
        ]
    for subdir, found in ((SUBDIR, dict(packages)), ("noarch", {})):
        write(f"channel/{subdir}/repodata.json", json.dumps({"info": {"subdir": subdir}, "packages": found}))
    monkeypatch.setenv("ARCHSEL_CHANNEL", str(Path("channel").absolute()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    write("hiding/sitecustomize.py", HIDING)
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}{os.pathsep}{Path('hiding').absolute()}")
    fake("nvcc", NVCC.format(version="13.0", archs=ARCHS["13.0"]))


HIDING = """from archsel.toolchain import nvcc
unasked = nvcc._unasked
nvcc._unasked = lambda: (found for found in unasked() if "/fake/" in found.path or found.how == nvcc.FETCHED)
"""


@pytest.fixture
def server(monkeypatch):
    """Serves the channel on loopback. It holds a package back while `go` is clear."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            if "nvcc" in self.path:
                served.go.wait(120)
            super().do_GET()

        def log_message(self, *_):
            pass

    served = http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=Path("channel").absolute()))
    served.asked, served.go = [], threading.Event()
    served.go.set()
    monkeypatch.setenv("ARCHSEL_CHANNEL", f"http://127.0.0.1:{served.server_port}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    threading.Thread(target=served.serve_forever, daemon=True).start()
    yield served
    served.go.set()
    served.shutdown()
    served.server_close()


def managed():
    return [toolkit["version"] for toolkit in cli_json("toolkit", "list")["toolkits"] if toolkit["managed"]]


def stored():
    return [path.name for path in Path(os.environ["XDG_DATA_HOME"]).glob("archsel/toolkits/*")]


def test_install_path_and_remove():
    done = cli("toolkit", "install", "12")
    home = Path(done.stdout.strip())
    assert "MB in 3 packages" in done.stderr and "licence" in done.stderr
    assert (home / "lib64/libcublas.so").exists() and managed() == ["12.8"]
    assert cli("toolkit", "path", "12").stdout == done.stdout
    write(home / "mine.txt", "kept")
    assert "will stop working" in cli("toolkit", "remove", "12.8").stderr
    assert ([path.name for path in home.iterdir()], managed()) == (["mine.txt"], [])
    assert "only what it installed" in cli_error("toolkit", "remove", "13.0")


@pytest.mark.parametrize(("gpu", "version"), [("V100", "12.8"), ("A100@535", "12.2")])
def test_a_run_fetches_what_fits_once_when_told_to(gpu, version, monkeypatch):
    said = cli("run", "--gpu", gpu, "nvcc", "k.cu", expect=None).stderr
    assert not stored()
    advice = next(line for line in said.splitlines() if "--download" in line)
    assert run(*shlex.split(advice)).stdout == f"nvcc {version}\n"
    monkeypatch.setenv("ARCHSEL_CHANNEL", "gone")
    assert run(*shlex.split(advice)).stdout == cli("run", "--gpu", gpu, "nvcc", "k.cu").stdout == f"nvcc {version}\n"


def test_the_toolkit_that_1_2_0_installed(monkeypatch):
    monkeypatch.setenv("ARCHSEL_CHANNEL", "gone")
    home = Path(os.environ["XDG_DATA_HOME"], "archsel/toolkits/12.8")
    write(home / "archsel-manifest.json", (ROOT / "tests/data/1.2.0/archsel-manifest.json").read_text())
    sizes = {"nvvm/bin/cicc": 100_000, "bin/nvcc.profile": 250, "lib/libcublas.so": 1}
    for name, size in (sizes | {"include/cublas_v2.h": 1, "include/cuda_runtime.h": 1}).items():
        write(home / name, "x" * size)
    write(home / "bin/nvcc", NVCC.format(version="12.8", archs=ARCHS["12.8"])).chmod(0o755)
    (home / "lib64").symlink_to("lib")
    (home / "targets/x86_64-linux").mkdir(parents=True)
    for name in ("include", "lib"):
        (home / "targets/x86_64-linux" / name).symlink_to(f"../../{name}")
    assert cli("run", "--gpu", "V100", "--libraries", "cublas", "--download", "nvcc", "k.cu").stdout == "nvcc 12.8\n"
    assert cli("toolkit", "path", "12.8").stdout == f"{home}\n"
    cli("toolkit", "remove", "12.8")
    assert not stored()


def test_what_an_install_lacks_is_added():
    home = Path(cli("toolkit", "install", "12.8", "--libraries", "none").stdout.strip())
    assert not (home / "include/cublas_v2.h").exists()
    command = ["run", "--gpu", "V100", "--libraries", "cuBLAS", "--download", "true"]
    assert "in 1 package," in cli(*command).stderr
    (home / "nvvm/bin/cicc").unlink()
    assert "cicc is gone" in cli_error("toolkit", "path", "12.8", expect=3)
    assert "in 1 package," in cli(*command).stderr and (home / "nvvm/bin/cicc").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "told"),
    [
        ("12.7", 2, "12.6 or 12.8"),
        ("11.8", 1, "Toolkit Archive"),
        ("12.4", 1, "cannot supply CUDA 12.4"),
        ("13 --gpu V100", 1, "V100"),
        ("12.8 --libraries cublass", 2, "cublas?"),
    ],
)
def test_what_cannot_be_had(arguments, code, told):
    assert told in cli_error("toolkit", "install", *arguments.split(), expect=code)
    assert not stored()


def test_wrong_bytes():
    package("cuda-nvcc-impl", "12.8", {"bin/nvcc": "something else"})
    assert "checksum" in cli_error("toolkit", "install", "12.8", expect=3)
    assert not stored()


def test_no_network(server):
    server.shutdown()
    server.server_close()
    assert "download-failed" in cli_error("toolkit", "install", "12.8", expect=3)


def test_a_full_disk():
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert "cannot-write" in cli_error("toolkit", "install", "12.8", preexec_fn=limit)
    assert not stored()


def start(server):
    server.go.clear()
    first = subprocess.Popen([*ARCHSEL, "toolkit", "install", "12.8"], stderr=subprocess.DEVNULL)
    eventually(lambda: any("nvcc" in path for path in server.asked))
    return first


def test_a_killed_install_leaves_nothing_that_counts(server):
    with start(server) as first:
        first.kill()
    assert managed() == []
    server.go.set()
    cli("toolkit", "install", "12.8")
    assert stored() == ["12.8"]


def test_two_at_once_share_one_download(server):
    command = [*ARCHSEL, "toolkit", "install", "12.8"]
    with start(server) as first, subprocess.Popen(command, stderr=subprocess.PIPE) as second:
        assert b"waiting" in second.stderr.readline()
        server.go.set()
        assert (first.wait(), second.wait()) == (0, 0)
    assert sum("nvcc" in path for path in server.asked) == 1


def test_no_other_command_opens_a_connection(server):
    """Python's own sockets are refused, and the one program that has others would ask this server."""
    refusing = "import sys\nsys.addaudithook(lambda event, _: event == 'socket.connect' and open('connected', 'w'))\n"
    write("hiding/sitecustomize.py", HIDING + refusing)
    Path("k.fatbin").write_bytes(fatbin(80))
    commands = """flags 8.0; detect; check 8.0 --gpu V100; inspect k.fatbin; doctor --gpu V100; smoke 7.0 --compile-only
        ; toolkit list; toolkit path 12; toolkit remove 12; run --gpu V100 true; run --gpu A100 --cuda 12 true; cub"""
    for command in commands.split(";"):
        cli(*command.split(), expect=None)
    assert not server.asked and not Path("connected").exists()
    run(sys.executable, "-c", f"import socket; socket.create_connection({server.server_address})")
    assert Path("connected").exists()


def test_a_toolkit_that_is_there_needs_no_writable_store():
    home = Path(cli("toolkit", "install", "12.8").stdout.strip())
    lock = home.parent.parent / "lock"
    lock.unlink(), lock.mkdir()  # which stops root too
    assert cli("toolkit", "install", "12.8").stdout.strip() == str(home)
    assert "cannot-write" in cli_error("toolkit", "install", "12.2")
