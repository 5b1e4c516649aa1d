import json
import os
import shlex
import sys
from pathlib import Path

import pytest
from support import KERNEL, NVCC, cli, cli_error, cli_json, codes, fatbin, gencode, run, write

import archsel

SITE = Path("env/lib/python3.11/site-packages")


def install(name, files, version="1.0", requires=""):
    """`files` maps a name to its bytes."""
    write("env/pyvenv.cfg", "home = /nowhere\n")
    write(
        SITE / f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\nRequires-Dist: {requires}\n"
    )
    write(
        SITE / f"{name}-{version}.dist-info/RECORD", "".join(f"{name}/{file},,\n" for file in [*files, "__init__.py"])
    )
    write(SITE / name / "__init__.py", "raise SystemExit('imported')")
    for file, content in files.items():
        (SITE / name / file).write_bytes(content)


def install_torch(library, cuda="12.8", **options):
    version = f"__version__ = '2.8.0'\ncuda = {cuda!r}".encode()
    install("torch", {"version.py": version, **({"libtorch_cuda.so": library} if cuda else {})}, "2.8.0", **options)


def verdicts(gpu, environment="env", **options):
    return {
        package.name: package.gpus[0].verdict for package in archsel.doctor(environment, gpus=gpu, **options).packages
    }


def compiled(spec):
    run(NVCC, *gencode(spec), "-fatbin", write("k.cu", KERNEL))
    return Path("k.fatbin").read_bytes()


@pytest.mark.slow
def test_each_package_gets_one_verdict():
    ampere, hopper, specific = compiled("8.0"), compiled("9.0"), compiled("10.0a")
    install_torch(compiled("8.0 9.0") + specific, "13.0")
    install("old", {"a.so": ampere})
    install("some", {"a.so": ampere, "b.so": hopper})
    install("optional", {"a.so": hopper, "sm100.so": specific})
    install("choosy", {"k_cuda118.so": ampere, "k_cuda128.so": hopper})
    install("nvidia_blas", {"libblas.so": ampere + hopper})
    install("plain", {})
    report = archsel.doctor("env", gpus="H100")
    assert str(report).splitlines()[1:8] == [
        "machine      H100 (9.0)",
        "",
        "old 1.0   none     built for 8.0, with no PTX",
        "some 1.0  partial  a.so cannot run",
        "torch 2.8.0 and 3 others run natively",
        "",
        "error[no-kernel-image]: old 1.0 cannot run on H100 (9.0)",
    ]
    assert [(note.severity, note.code) for note in report.notes] == [
        ("error", "no-kernel-image"),
        ("warning", "partial"),
    ]
    command = shlex.split(report.packages[0].gpus[0].fix.splitlines()[-1])
    assert (command[-3:], "--gpu H100 --fresh --" in " ".join(command)) == (["--no-binary", "old", "old==1.0"], True)
    assert cli_json("doctor", "env", "--gpu", "H100", expect=1) == report.to_dict()
    assert "some/b.so" in cli("doctor", "env", "--gpu", "H100", "--verbose", expect=1).stdout
    (error,) = archsel.doctor("env", gpus="A100@535").notes[:1]
    assert error.code == "old-driver"
    assert "upgrade to driver 580 or newer, or install torch's cu126" in error.help


@pytest.mark.parametrize(
    ("machine", "said"),
    [
        ("GTX 1080 Ti", "torch==2.8.0+cu126 --index-url https://download.pytorch.org/whl/cu126"),
        ("V100@580", "whl/cu126"),
        ("P100@470", "upgrade to driver 525 to 580"),
        ("K80", "cu118 build, whose last torch is 2.7"),
        ("GTX 680", "no official build"),
        ("Xavier", "JetPack"),
        ("P100@595", "install driver 580"),
    ],
)
def test_the_cure_for_torch_serves_gpu_and_driver(machine, said):
    install_torch(fatbin(75) if machine != "P100@470" else fatbin(60))
    report = archsel.doctor("env", gpus=machine)
    assert (report.ok, said in str(report), "archsel run" in str(report)) == (False, True, False), report


def test_nvidias_libraries_are_never_rebuilt():
    install_torch(fatbin(70), requires="nvidia-sparse")
    install("nvidia_sparse", {"libcusparseLt.so": fatbin(80)})
    report = archsel.doctor("env", gpus="T4")
    assert (report.ok, codes(report)) == (True, ["partial"])
    install("nvidia_own", {"libcublas.so.13": fatbin(80)})
    report = archsel.doctor("env", gpus="T4")
    assert (report.ok, "archsel run" in str(report)) == (False, False)


@pytest.mark.slow
def test_kernels_for_some_gpus_each():
    both, hopper = compiled("7.5 8.0 9.0"), compiled("9.0a")
    install("each", {"a.so": both + compiled("7.5") + compiled("8.0")})
    install("extra", {"_C_90a.so": hopper})
    install("only", {"_C.so": hopper})
    install("needed", {"_C_90a.so": hopper})
    write(SITE / "needed/__init__.py", "from . import _C_90a")
    assert verdicts("A100") == {"each": "native", "extra": "native", "only": "none", "needed": "none"}
    assert verdicts("H100")["each"] == "partial"


def test_levels():
    install("slow", {"a.so": fatbin(80)})
    assert archsel.doctor("env", gpus="H100", level="jit")
    assert codes(archsel.doctor("env", gpus="H100", level="native")) == ["needs-jit"]


def test_a_torch_for_the_cpu_is_a_warning():
    install_torch(b"", cuda=None)
    (note,) = archsel.doctor("env", gpus="H100@535").notes
    assert (note.severity, "CPU" in note.message, note.help.endswith("cu126")) == ("warning", True, True)


@pytest.mark.slow
def test_an_extension_from_another_cuda_major(files):
    run("gcc", "-shared", "-x", "c", os.devnull, "-o", "libc10.so")
    run(NVCC, "-shared", "one.o", "-Xlinker", "--no-as-needed", "-L.", "-lc10", "-o", "extension.so")
    install_torch(fatbin(80))
    install("ext", {"_C.so": Path("extension.so").read_bytes(), "libc10.so": Path("libc10.so").read_bytes()})
    (note,) = archsel.doctor("env", gpus="H100").notes
    assert (note.code, "with CUDA 12.0 to 12.9" in note.help) == ("torch-mismatch", True)


def test_every_way_to_be_installed(tmp_path):
    install("edited", {})
    write(SITE / "edited-1.0.dist-info/RECORD", "__editable__.edited.pth,,\n")
    write(SITE / "__editable__.edited.pth", f"{tmp_path / 'project'}\n")
    origin = {"url": (tmp_path / "project").as_uri(), "dir_info": {"editable": True}}
    write(SITE / "edited-1.0.dist-info/direct_url.json", json.dumps(origin))
    write("env/conda-meta/libk-2.0-0.json", json.dumps({"name": "libk", "version": "2.0", "files": ["lib/libk.so.2"]}))
    paths = {"project/edited/_C.so": 90, "project/build/_C.so": 75, "env/lib/libk.so.2": 80, SITE / "copied/k.so": 90}
    for path, target in paths.items():
        write(path, "").write_bytes(fatbin(target))
    assert verdicts("A100") == {"edited": "none", "copied": "none", "libk": "jit"}
    assert archsel.doctor("env", gpus="A100").packages[0].gpus[0].commands[-1][-2:] == ["-e", str(tmp_path / "project")]


def test_bad_files_are_named_and_the_rest_goes_on():
    install("good", {"a.so": fatbin(80)})
    install("cut", {"a.so": fatbin(80)[:-9], "b.so": b"text"})
    install("lost", {"a.so": fatbin(90)})
    (SITE / "lost-1.0.dist-info/RECORD").write_bytes(b"\xff\0")
    report = archsel.doctor("env", gpus="A100")
    said = " ".join(map(str, report.notes)).replace(os.sep, "/")
    assert all(name in said for name in ("cut/a.so", "cut/b.so", "lost-1.0.dist-info"))
    assert verdicts("A100") == {"lost": "none", "good": "jit"}


def test_finding_the_environment(monkeypatch):
    install("k", {"a.so": fatbin(80)})
    python = write("env/bin/python", "#!/bin/sh\nexit 1")
    python.chmod(0o755)
    assert verdicts("A100", SITE) == verdicts("A100", python) == {"k": "jit"}
    monkeypatch.setenv("VIRTUAL_ENV", os.path.abspath("env"))
    assert verdicts("A100", None) == {"k": "jit"}
    assert "no Python environment" in cli_error("doctor", "env/bin", "--gpu", "A100")
    assert "does not exist" in cli_error("doctor", "gone", "--gpu", "A100")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpu", "env", "expected"),
    [
        ("H100, 9.0, 580.1", {}, ["torch-mismatch"]),
        ("P4, 6.1, 580.1", {}, ["unsupported-gpu", "torch-mismatch"]),
        ("H100, 9.0, 535.1", {}, ["old-driver", "torch-mismatch"]),
        ("H100, 9.0, 580.1", {"NVCC_APPEND_FLAGS": "-ccbin /nowhere"}, ["torch-mismatch", "host-compiler"]),
    ],
)
def test_conclusions_about_this_machine(gpu, env, expected, fake, monkeypatch):
    fake("nvidia-smi", f"echo '{gpu}'")
    monkeypatch.setattr("archsel.host.gpus.start_driver", lambda: (None, ""))
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    install_torch(fatbin(50))
    report = archsel.doctor("env")
    assert (report.ok, codes(report)) == (True, expected)
    assert codes(archsel.doctor("env", gpus="H100")) == []


@pytest.mark.gpu
def test_an_extension_for_another_gpu_is_named_and_the_cure_works(monkeypatch):
    pytest.importorskip("torch")
    assert archsel.doctor(sys.executable)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    site = next(Path("env").glob("lib/*/site-packages")).absolute()
    write(site / "outer.pth", "import sys; sys.path += " + repr(sys.path))
    source = '__global__ void k() {}\nextern "C" int go() { k<<<1, 1>>>(); return cudaGetLastError(); }'
    write("project/k.cu", source)
    setup = """import os, setuptools
os.environ["TORCH_CUDA_ARCH_LIST"] = "8.0"
from torch.utils.cpp_extension import *
setuptools.setup(name="ampere", ext_modules=[CUDAExtension("k", ["k.cu"])], cmdclass={"build_ext": BuildExtension})"""
    write("project/setup.py", setup)
    run("env/bin/python", "-m", "pip", "install", "--no-build-isolation", "--no-deps", "./project")
    launch = f"import ctypes, glob, torch; print(ctypes.CDLL(glob.glob('{site}/k.*')[0]).go())"
    assert run("env/bin/python", "-c", launch).stdout == "209\n"  # no kernel image
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.6")  # as a container might
    said = cli("doctor", "env", expect=1).stdout
    assert "ampere 0.0.0 cannot run" in said
    cli("doctor", "env", "--fix", "--yes")
    assert run("env/bin/python", "-c", launch).stdout == "0\n"
    cli("doctor", "env")
