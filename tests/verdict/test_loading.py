"""Each verdict is held to what the real loader does."""

import sys
from pathlib import Path

import pytest
from environments import put, shared, torch_files, venv
from support import KERNEL, NVCC, codes, gencode, run, write

import archsel

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it reads ELF files")]

C10 = "#include <string>\nnamespace c10 { void fail(const std::string&) {} }"
USE = "#include <string>\nnamespace c10 { void fail(const std::string&); }\nvoid use() { c10::fail({}); }"
LOAD = "import ctypes, sys; ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL); ctypes.CDLL(sys.argv[2])"


@pytest.fixture
def site():
    found = venv()
    c10 = shared(C10, "-Wl,-soname,libc10.so", name="libc10.so")
    put(found, "torch", torch_files("2.9.0", "13.0", libc10=c10), "2.9.0")
    return found


def stub(soname):
    shared("", f"-Wl,-soname,{soname}", name=soname)
    return f"-l:{soname}"


def with_kernels(*flags):
    run(
        NVCC,
        "-shared",
        "-Xcompiler",
        "-fPIC",
        *gencode("8.0"),
        write("k.cu", KERNEL),
        "-L.",
        "-Xlinker",
        "--no-as-needed",
        *flags,
        "-o",
        "k.so",
    )
    return Path("k.so").read_bytes()


def loads(site, module):
    return not run(sys.executable, "-c", LOAD, site / "torch/lib/libc10.so", site / module, expect=None).returncode


@pytest.mark.parametrize(
    ("source", "flags", "meaning"),
    [
        (USE, [], None),
        (USE, ["-Wl,--hash-style=sysv", "-D_GLIBCXX_USE_CXX11_ABI=0"], "c10::fail"),
        (USE, ["-fvisibility=hidden", "-D_GLIBCXX_USE_CXX11_ABI=0"], "c10::fail"),
        (USE, ["-D_GLIBCXX_USE_CXX11_ABI=0"], "c10::fail: it was built for a torch with the old C++ ABI"),
        ("namespace at { void gone(); }\nvoid f() { at::gone(); }", [], "at::gone: it was built for another torch"),
        ("void add_cuda(int);\nvoid f() { add_cuda(1); }", [], "add_cuda: it was built without its .cu files"),
        ("void maybe() __attribute__((weak));\nvoid f() { maybe(); }", [], None),
        ('extern "C" void Py_IncRef(void*);\nvoid f() { Py_IncRef(0); }', [], None),
        ("", ["libtorch_cuda_cu.so"], "libtorch_cuda_cu.so: it was built for another torch"),
        ("", ["libcublas.so.10"], "libcublas.so.10: that part of CUDA is neither"),
    ],
)
def test_an_extension_of_torch(source, flags, meaning, site):
    flags = [stub(flag) if flag.startswith("lib") else flag for flag in flags]
    put(site, "ext", {"ext.so": shared(source, "-lc10", *flags)})
    report = archsel.doctor("env", gpus="A100")
    assert loads(site, "ext.so") == report.ok == (meaning is None)
    assert codes(report) == ["cannot-load"] * bool(meaning) and (meaning or "") in str(report)


def test_a_library_that_merely_lies_in_the_environment_is_not_found(site, monkeypatch):
    put(site, "ext", {"ext/k.so": with_kernels(stub("libcufft.so.9"), stub("libcuda.so.1"))})
    put(site, "nvidia_new", {"nvidia/libcufft.so.11": shared("")})
    assert "another CUDA, and the environment has libcufft.so.11" in str(archsel.doctor("env", gpus="A100"))
    write("lib/libcufft.so.9", "").write_bytes(Path("libcufft.so.9").read_bytes())
    with monkeypatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(Path("lib").absolute()))
        assert codes(archsel.doctor("env", gpus="A100")) == []
    put(site, "nvidia_old", {"nvidia/libcufft.so.9": Path("libcufft.so.9").read_bytes()})
    assert "where nothing leads the loader" in str(archsel.doctor("env", gpus="A100"))
    write(site / "ext/__init__.py", "import ctypes, nvidia\nctypes.CDLL(nvidia.__path__[0] + '/libcufft.so.9')")
    assert codes(archsel.doctor("env", gpus="A100")) == []


def test_what_looks_broken_and_is_healthy(site):
    put(site, "choosy", {"k_cuda118.so": with_kernels(stub("libcudart.so.9")), "k_cuda130.so": with_kernels()})
    codec = shared('extern "C" void av_open();\nvoid f() { av_open(); }', "-lc10", stub("libavutil.so.1"))
    put(site, "optional", {"ffmpeg.so": codec})
    needing = shared("void own();\nvoid f() { own(); }", "-lc10")
    put(
        site,
        "preloading",
        {"preloading/ext.so": needing, "preloading/libown.so": shared("void own() {}", "-Wl,--hash-style=sysv")},
    )
    assert codes(archsel.doctor("env", gpus="A100")) == []


def test_a_part_that_cannot_load_is_a_warning(site):
    put(site, "ext", {"good.so": with_kernels(), "bad.so": shared(USE, "-D_GLIBCXX_USE_CXX11_ABI=0", "-lc10")})
    report = archsel.doctor("env", gpus="A100")
    assert (report.ok, codes(report), report.packages[0].gpus[0].verdict) == (True, ["cannot-load"], "partial")
    assert not archsel.doctor("env", gpus="A100", level="jit")


def test_torch_alone_answers_for_its_libraries(site):
    put(site, "nvidia_nccl", {"nvidia/libnccl.so.2": shared("", "-Wl,-soname,libnccl.so.2", name="libnccl.so.2")})
    source = 'extern "C" void ncclNew();\nvoid f() { ncclNew(); }'
    cuda = shared(source, "-lc10", "-l:libnccl.so.2", "-Wl,-soname,libtorch_cuda.so", name="libtorch_cuda.so")
    put(site, "torch", torch_files("2.9.0", "13.0", libc10=Path("libc10.so").read_bytes(), libtorch_cuda=cuda), "2.9.0")
    put(site, "ext", {"ext.so": shared("", "-ltorch_cuda")})
    (note,) = archsel.doctor("env", gpus="A100").notes
    assert note.message.startswith("torch 2.9.0 cannot be loaded: libtorch_cuda.so needs ncclNew")
    assert "install torch again" in note.help


def test_what_no_rebuild_would_cure():
    site = venv()
    shared(C10, "-Wl,-soname,libc10.so", name="libc10.so")
    put(site, "ext", {"ext.so": with_kernels("-lc10", stub("libtorch_cuda.so"))})
    put(site, "plain", {"plain.so": with_kernels(stub("libcublas.so.10"))})
    ext, plain = (package.gpus[0] for package in archsel.doctor("env", gpus="A100").packages)
    assert (ext.fix, plain.commands, "LD_LIBRARY_PATH" in plain.fix) == (
        "install the torch that it was built for",
        [],
        True,
    )
    put(site, "torch", torch_files("2.9.0+cpu", None, libc10=Path("libc10.so").read_bytes()), "2.9.0+cpu")
    ext = archsel.doctor("env", gpus="A100").packages[0].gpus[0]
    assert "this torch has no CUDA" in ext.reason and "torch==2.9.0+cu126" in ext.commands[-1]
