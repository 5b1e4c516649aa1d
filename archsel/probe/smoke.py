"""Compiles the smoke kernels with a plan's flags, and runs them: on every visible GPU, or through a launcher."""

from __future__ import annotations

import base64
import json
import re
import struct
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ..cuda import catalog, coverage
from ..cuda.drivers import Driver
from ..cuda.machines import Gpu, Machine
from ..cuda.targets import Arch, Target, machine_code, ptx
from ..diagnostics import ArchselError
from ..host import gpus
from ..plan.plan import Plan
from ..process import workers
from ..process.children import Child
from ..text import names
from ..toolchain import compiler
from . import cub, reference

LAUNCH_TIMEOUT = 300.0
# With these, the driver's log shows whether it compiled PTX, and nothing is left in its cache.
DRIVER_SETTINGS = {"CUDA_CACHE_DISABLE": "1", "CUDA_MODULE_LOADING": "EAGER"}
_IMAGE_KERNEL = "image"
_MOST_OUTPUT = 512 << 20  # each GPU gives 7 MB

Expected = Mapping[str, Mapping[str, reference.Expected]]  # by source, then by kernel


class GpuRun(NamedTuple):
    machine: Machine
    image: Target | None
    checks: dict[str, reference.Comparison]
    error: str = ""  # the driver's


class Compiled(NamedTuple):
    flags: list[str]
    output: str
    fatbins: dict[str, bytes]
    expected: Expected

    @property
    def warnings(self) -> int:
        return len(re.findall(r"\bwarning\b(?: #[\w-]+)? *:", self.output))

    @property
    def job(self) -> bytes:
        """What the worker reads. It holds the kernels themselves, so a node needs no toolkit and no shared disk."""
        kernels = {name: [f"smoke_{kernel}" for kernel in self.expected[name]] for name in self.expected}
        kernels["half"].append(f"smoke_{_IMAGE_KERNEL}")
        return json.dumps([[base64.b64encode(self.fatbins[name]).decode(), kernels[name]] for name in kernels]).encode()


def compile_kernels(plan: Plan, namespace: str | None, extra_flags: Sequence[str], with_reference: bool) -> Compiled:
    """The two compiles and the reference all overlap."""
    assert plan.toolkit and plan.toolkit.nvcc
    nvcc = plan.toolkit.nvcc
    defines, preamble = _wrapping(nvcc, namespace, extra_flags)
    flags = [*plan.flags(), *defines, *extra_flags]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="archsel-")))
        compiles = {}
        for name, head in (("reduce", preamble), ("half", "")):
            source = folder / f"{name}.cu"
            source.write_text(head + Path(__file__).with_name(source.name).read_text())
            command = [nvcc, *flags, "-fatbin", str(source), "-o", str(source.with_suffix(".fatbin"))]
            compiles[name] = stack.enter_context(Child(command, {"TMPDIR": str(folder)}))
        expected = {"half": reference.half_kernels(), "reduce": reference.cub_kernels()} if with_reference else {}
        output = ""
        for child in compiles.values():
            outcome = child.finish(compiler.COMPILE_TIMEOUT)
            if outcome.failure:
                raise compiler.compile_error(outcome, [nvcc, *flags])
            output += outcome.output
        return Compiled(flags, output, {name: (folder / f"{name}.fatbin").read_bytes() for name in expected}, expected)


def run_here(plan: Plan, compile: Callable[[], Compiled]) -> tuple[Compiled, list[GpuRun]]:
    """The driver starts while the kernels compile."""
    with Child(workers.command("libcuda", "launch"), DRIVER_SETTINGS, _MOST_OUTPUT) as driver:
        compiled = compile()
        answer = workers.answer(driver.finish(LAUNCH_TIMEOUT, compiled.job))
        found = gpus.detect({"driver API": lambda: gpus.listing(answer, "the driver API")})
        if not found.gpus:
            message = f"compiled {names(plan.targets)}, but there is no GPU to run it on: {found.why_none}"
            raise ArchselError("no-gpu", message, "pass --compile-only where compiling is enough")
        return compiled, judge(plan, compiled, answer)


def _wrapping(nvcc: str, namespace: str | None, flags: Sequence[str]) -> tuple[list[str], str]:
    """The defines, and the text that goes above the CUB kernel."""
    if namespace is None:
        return [], "#define SMOKE_CUB cub\n"
    found, preamble = cub.find(nvcc, flags=flags), f"#define SMOKE_CUB {cub.checked(namespace)}::cub\n"
    if found.wraps_by_flag:
        return cub.defines(found, namespace), preamble
    return [], cub.header(found, namespace).replace("#pragma once\n", "") + preamble


def judge(plan: Plan, compiled: Compiled, answer: Mapping[str, Any]) -> list[GpuRun]:
    driver = Driver((answer["cuda"][0], answer["cuda"][1]))
    return [_judge(plan, compiled.expected, result, driver) for result in answer["gpus"]]


def _judge(plan: Plan, expected: Expected, result: Mapping[str, Any], driver: Driver) -> GpuRun:
    machine = Machine(Gpu(result["capability"], result["name"]), driver, seen=True)
    if "error" in result:
        return GpuRun(machine, None, {}, result["error"])
    outputs = {kernel: text for module in result["modules"] for kernel, text in module["outputs"].items()}

    def output(kernel: str) -> bytes:
        return base64.b64decode(outputs[f"smoke_{kernel}"])

    number, suffix = struct.unpack_from("<2H", output(_IMAGE_KERNEL))
    virtual, module = Arch(number, chr(suffix) if suffix else ""), result["modules"][0]
    # Machine code compiled from another architecture carries that one's macros; the plan knows its suffix.
    built = [t for t in plan.targets if not t.is_ptx and (t.arch.number, t.virtual) == (module["binary"], virtual)]
    native = coverage.chosen(built, machine.capability) or machine_code(Arch(module["binary"], virtual.suffix), virtual)
    checks = {
        kernel: reference.compare(values, output(kernel))
        for kernels in expected.values()
        for kernel, values in kernels.items()
        if kernel != "atomicAdd" or number >= catalog.FEATURES["fp16-atomics"]
    }
    return GpuRun(machine, ptx(virtual) if module["jit"] else native, checks)
