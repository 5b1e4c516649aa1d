"""Compiles the smoke kernels with a plan's flags, and runs them on every visible GPU."""

from __future__ import annotations

import json
import re
import struct
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ..cuda import catalog, coverage
from ..cuda.machines import Gpu
from ..cuda.targets import Arch, Pair, Target, machine_code, ptx, version_text
from ..diagnostics import ArchselError, Diagnostic, failure
from ..host import compiler, gpus, workers
from ..host.failures import compile_error
from ..host.process import Child
from ..plan import formats
from ..plan.plan import Plan
from ..text import names
from . import cub, reference

LAUNCH_TIMEOUT = 300.0
# With these, the driver's log shows whether it compiled PTX, and nothing is left in its cache.
DRIVER_SETTINGS = {"CUDA_CACHE_DISABLE": "1", "CUDA_MODULE_LOADING": "EAGER"}


class GpuRun(NamedTuple):
    gpu: Gpu
    image: Target | None
    checks: dict[str, reference.Comparison]
    failure: Diagnostic | None


class Smoke(NamedTuple):
    flags: list[str]
    compiler_output: str
    runs: list[GpuRun]

    @property
    def warnings(self) -> int:
        return len(re.findall(r"\bwarning\b(?: #[\w-]+)? *:", self.compiler_output))


def smoke(
    plan: Plan,
    namespace: str | None,
    extra_flags: Sequence[str],
    compile_only: bool,
    progress: Callable[[str], None],
) -> Smoke:
    """The two compiles, the driver's start and the reference all overlap."""
    assert plan.toolkit and plan.toolkit.nvcc
    nvcc = plan.toolkit.nvcc
    defines, preamble = _wrapping(nvcc, namespace, extra_flags)
    flags = [*plan.flags(), *defines, *extra_flags]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="archsel-")))
        progress(f"compiling {names(plan.targets)}")
        compiles = []
        for name, head in (("reduce", preamble), ("half", "")):
            source = folder / f"{name}.cu"
            source.write_text(head + Path(__file__).with_name(source.name).read_text())
            command = [nvcc, *flags, "-fatbin", str(source), "-o", str(source.with_suffix(".fatbin"))]
            compiles.append(stack.enter_context(Child(command, {"TMPDIR": str(folder)})))
        if not compile_only:
            driver = stack.enter_context(Child(workers.command("libcuda", "launch"), DRIVER_SETTINGS))
            expected = {"half": reference.half_kernels(), "reduce": reference.cub_kernels()}
        output = ""
        for child in compiles:
            outcome = child.finish(compiler.COMPILE_TIMEOUT)
            if outcome.failure:
                raise compile_error(outcome, [nvcc, *flags])
            output += outcome.output
        if compile_only:
            return Smoke(flags, output, [])
        progress("running the kernels")
        job = {str(folder / f"{name}.fatbin"): [f"smoke_{kernel}" for kernel in expected[name]] for name in expected}
        job[str(folder / "half.fatbin")].append("smoke_image")
        answer = workers.answer(driver.finish(LAUNCH_TIMEOUT, json.dumps(job).encode()))
        found = gpus.detect({"driver API": lambda: gpus.listing(answer, "the driver API")})
        if not found.gpus:
            message = f"compiled {names(plan.targets)}, but there is no GPU to run it on: {found.why_none}"
            raise ArchselError("no-gpu", message, "pass --compile-only where compiling is enough")
        every = expected["half"] | expected["reduce"]
        return Smoke(flags, output, [_judge(plan, answer, index, folder, every) for index in range(len(found.gpus))])


def _wrapping(nvcc: str, namespace: str | None, flags: Sequence[str]) -> tuple[list[str], str]:
    """The defines, and the text that goes above the CUB kernel."""
    if namespace is None:
        return [], "#define SMOKE_CUB cub\n"
    found, preamble = cub.find(nvcc, flags=flags), f"#define SMOKE_CUB {cub.checked(namespace)}::cub\n"
    if found.wraps_by_flag:
        return cub.defines(found, namespace), preamble
    return [], cub.header(found, namespace).replace("#pragma once\n", "") + preamble


def _judge(
    plan: Plan, answer: dict[str, Any], index: int, folder: Path, expected: dict[str, reference.Expected]
) -> GpuRun:
    result = answer["gpus"][index]
    gpu = Gpu(result["capability"], result["name"])
    if "error" in result:
        return GpuRun(gpu, None, {}, _launch_failure(result["error"], plan, gpu, tuple(answer["cuda"])))

    def output(kernel: str) -> bytes:
        return (folder / f"smoke_{kernel}.{index}").read_bytes()

    number, suffix = struct.unpack_from("<2H", output("image"))
    virtual, module = Arch(number, chr(suffix) if suffix else ""), result["modules"][0]
    # Machine code compiled from another architecture carries that one's macros; the plan knows its suffix.
    built = [t for t in plan.targets if not t.is_ptx and (t.arch.number, t.virtual) == (module["binary"], virtual)]
    native = coverage.chosen(built, gpu.capability) or machine_code(Arch(module["binary"], virtual.suffix), virtual)
    checks = {
        kernel: reference.compare(values, output(kernel))
        for kernel, values in expected.items()
        if kernel != "atomicAdd" or number >= catalog.FEATURES["fp16-atomics"]
    }
    wrong = ", ".join(kernel for kernel, check in checks.items() if check.wrong)
    help = "look for flags that trade accuracy for speed, such as --use_fast_math"
    mistake = failure("wrong-result", f"out of tolerance on {gpu}: {wrong}", help) if wrong else None
    return GpuRun(gpu, ptx(virtual) if module["jit"] else native, checks, mistake)


def _launch_failure(error: str, plan: Plan, gpu: Gpu, driver: Pair) -> Diagnostic:
    fixed = formats.spec_text([*plan.targets, machine_code(Arch(gpu.capability))])
    if error == "CUDA_ERROR_NO_BINARY_FOR_GPU":
        message = f"no kernel image for {gpu} among {names(plan.targets)}"
        return failure("no-kernel-image", message, f'build "{fixed}", or Auto')
    if error == "CUDA_ERROR_UNSUPPORTED_PTX_VERSION":
        message = f"PTX from {plan.toolkit} is newer than the driver, which supports CUDA {version_text(driver)}"
        return failure("old-driver", message, f'build machine code with "{fixed}", or upgrade the driver')
    help = f"the driver supports CUDA {version_text(driver)} and the build is from {plan.toolkit}; see `archsel detect`"
    return failure("launch-failed", f"{gpu} gave {error}", help)
