"""One package's verdict on each machine, from its modules."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..binary.container import Container
from ..binary.found import Binary, Broken, Unread
from ..binary.walk import Reading, walk_files
from ..cuda import coverage
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.parts import IN_EVERY_TOOLKIT
from ..cuda.targets import Pair, Target, are_specific, dotted
from ..diagnostics import Diagnostic, warning
from ..pyenv.records import Package
from ..text import listed
from . import main_modules
from .code import Code
from .faults import Fault
from .kernels import FileAssessment, Kernels
from .loading import Loader
from .names import family, is_bundled, is_nvidias, is_of_cuda_or_torch

_TORCHS_MAIN = ("libtorch_cuda.so", "torch_cuda.dll")
_NVIDIAS_TOOLS = ("libnvrtc", "libnvJitLink", "libnvperf")  # which are large, and launch no kernels


class Module(NamedTuple):
    path: str
    targets: frozenset[Target]
    toolkit: Pair | None  # known only for an extension of torch
    assessments: dict[Machine, FileAssessment]
    links_torch: bool = False
    fault: Fault | None = None  # why it cannot load
    is_main: bool = False  # its package is of no use while it fails

    @property
    def runs_natively(self) -> bool:
        return all(found.verdict == Verdict.NATIVE for found in self.assessments.values())

    def is_meant_for(self, machine: Machine) -> bool:
        is_optional = self.targets and are_specific(self.targets)
        return not is_optional or bool(coverage.chosen(self.targets, machine.capability))


class Outcome(NamedTuple):
    verdict: Verdict
    reason: str
    failing: Sequence[Module]  # those with the worst verdict
    code: Code

    @property
    def fault(self) -> Fault | None:
        return next((module.fault for module in self.failing if module.fault), None)


class Judged(NamedTuple):
    package: Package
    modules: list[Module]
    notes: list[Diagnostic]  # of files that could not be read

    @property
    def is_torch(self) -> bool:
        return self.package.is_torch or any(os.path.basename(module.path) in _TORCHS_MAIN for module in self.modules)

    @property
    def is_nvidias(self) -> bool:
        return self.package.is_nvidias or all(is_nvidias(module.path) for module in self.modules)

    @property
    def targets(self) -> list[Target]:
        return sorted({target for module in self.modules for target in module.targets})

    def on(self, machine: Machine) -> Outcome:
        def verdict(module: Module) -> Verdict:
            return module.assessments[machine].verdict

        alternatives = defaultdict(list)
        for module in self.modules:
            alternatives[family(module.path)].append(module)
        loaded = [max(group, key=verdict) for group in alternatives.values()]
        needed = [module for module in loaded if module.is_meant_for(machine)] or loaded
        if self.is_nvidias:
            needed = [max(needed, key=verdict)]
        main = [module for module in needed if module.is_main and not verdict(module)]
        own = [module for module in needed if not is_bundled(module.path)] or needed
        worst = min(map(verdict, needed))
        failing = main or [module for module in needed if verdict(module) == worst]
        code = Code(
            [images for module in failing for images in module.assessments[machine].deciding],
            frozenset(target for module in failing for target in module.targets),
        )
        if worst <= Verdict.PARTIAL and any(map(verdict, own)) and not main:
            short = [module for module in needed if verdict(module) <= Verdict.PARTIAL]
            names = listed((os.path.basename(module.path) for module in short), 3)
            reason = _load_reason(short) or f"{'some kernels in ' if worst else ''}{names} cannot run"
            return Outcome(Verdict.PARTIAL, reason, short, code)
        if reason := _load_reason(failing):
            return Outcome(worst, reason, failing, code)
        return Outcome(worst, _reason(worst, failing[0].assessments[machine], code, machine), failing, code)


def judge(
    package: Package, machines: Sequence[Machine], loader: Loader, progress: Callable[[str], None] | None
) -> Judged:
    modules: list[Module] = []
    notes = []
    whole = Reading(archives=package.files[0].endswith(".egg"), pool="where it decides", progress=progress)
    theirs = [file for file in package.files if package.is_nvidias or is_nvidias(file)]
    readings = [([file for file in package.files if file not in theirs], whole)]
    for file in sorted(_distinct(theirs), key=_size, reverse=True):
        if not os.path.basename(file).startswith(_NVIDIAS_TOOLS):
            readings.append(([file], whole._replace(pool="always", enough=_some_image_fits(machines))))
    for files, reading in readings:
        if package.is_nvidias and any(module.runs_natively for module in modules):
            break
        for found in walk_files(files, package.name, reading):
            if isinstance(found, Binary):
                modules.append(_module(found, machines, is_pool=bool(reading.enough)))
            elif isinstance(found, Broken):
                notes.append(warning("unread-file", f"{package}: {found.error.diagnostic.message}", "reinstall it"))
            elif isinstance(found, Unread) and found.is_misnamed:
                notes.append(warning("unread-file", f"{package}: {found.path} is {found.why}", "reinstall it"))
    return Judged(package, _with_faults(modules, package, machines, loader), notes)


def _with_faults(modules: list[Module], package: Package, machines: Sequence[Machine], loader: Loader) -> list[Module]:
    """Add why modules cannot load. One with no GPU code counts if it cannot: its .cu files may have been left out."""

    def judged(module: Module) -> Module:
        fault = loader.fault(module.path, package, has_gpu_code=bool(module.targets))
        is_main = bool(fault) and main_modules.is_main(module.path, package, loader)
        if not fault or (not is_main and _may_be_optional(module, fault, loader)):
            return module._replace(is_main=os.path.basename(module.path) in _TORCHS_MAIN)
        unloadable = FileAssessment(Verdict.NONE, None, str(fault), 0, ())
        return module._replace(fault=fault, is_main=is_main, assessments=dict.fromkeys(machines, unloadable))

    known = {module.path for module in modules}
    paths = [path for path in _distinct(package.files) if path not in known and not package.is_nvidias]
    has_own_code = any(not is_bundled(module.path) for module in modules)
    paths = [path for path in paths if _may_use_the_gpu(path, loader, has_own_code)]
    runs = dict.fromkeys(machines, FileAssessment(Verdict.NATIVE, None, "", 0, ()))
    others = [judged(Module(path, frozenset(), None, runs, loader.links_torch(path))) for path in paths]
    sound = {family(module.path) for module in others if not module.fault}
    broken = [module for module in others if family(module.path) not in sound]
    return [*map(judged, modules), *(broken if has_own_code or not broken else others)]


def _may_be_optional(module: Module, fault: Fault, loader: Loader) -> bool:
    """Whether a sound install may have this fault, as CuPy has a module for cuTENSOR and Open MPI a plugin for CUDA."""
    if fault.is_doubtful:
        return True
    if module.targets or module.links_torch:
        return False
    return not (loader.is_python_module(module.path) and fault.parts and set(fault.parts) <= IN_EVERY_TOOLKIT)


def _may_use_the_gpu(path: str, loader: Loader, has_gpu_code: bool) -> bool:
    """Whether a file with no kernels links CUDA, torch or what is named for a GPU; or, beside kernels, is a module."""
    if has_gpu_code and not os.path.basename(path).startswith("lib"):
        return True
    names = loader.needed_libraries(path)
    return any(is_of_cuda_or_torch(name) or re.search("cuda|gpu", name) for name in names)


def _load_reason(modules: Sequence[Module]) -> str:
    broken = [module for module in modules if module.fault]
    if not broken:
        return ""
    name = os.path.basename(broken[0].path)
    shown = name.partition(".")[0] if ".cpython-" in name else name
    more = f" (and {len(broken) - 1} more cannot load)" if len(broken) > 1 else ""
    return f"{shown} {broken[0].fault}{more}"


def _size(file: str) -> int:
    return os.path.getsize(file) if os.path.isfile(file) else 0


def _distinct(files: Sequence[str]) -> list[str]:
    return list({os.path.realpath(file): file for file in reversed(files)}.values())


def _some_image_fits(machines: Sequence[Machine]) -> Callable[[Container], bool]:
    """NVIDIA's libraries hold code for each GPU on purpose, so the first machine code that fits settles it."""
    waiting = set(machines)

    def is_enough(container: Container) -> bool:
        native = [image.target for image in container.images if not image.target.is_ptx]
        fitting = [machine for machine in waiting if coverage.chosen(native, machine.capability)]
        if fitting and container.has_kernels:
            waiting.difference_update(fitting)
        return not waiting

    return is_enough


def _module(binary: Binary, machines: Sequence[Machine], is_pool: bool) -> Module:
    kernels = Kernels(binary._replace(registered=(), pool=binary.containers) if is_pool else binary)
    assessments = {machine: kernels.assess(machine, spare_optional=True) for machine in machines}
    is_extension = binary.uses_torch and not os.path.basename(binary.path).startswith("libtorch")
    return Module(binary.path, kernels.targets, binary.toolkit if is_extension else None, assessments, is_extension)


def _reason(verdict: Verdict, found: FileAssessment, code: Code, machine: Machine) -> str:
    if verdict == Verdict.JIT and found.target:
        return f"compiles {found.target.arch.dotted}'s PTX on first use"
    if verdict == Verdict.NATIVE or not code.targets or coverage.chosen(code.targets, machine.capability):
        return found.reason
    ordered = sorted(code.targets, key=lambda target: target.arch)
    span = " to ".join(dict.fromkeys([ordered[0].arch.dotted, ordered[-1].arch.dotted]))
    between = (
        f", but not {dotted(machine.capability)}"
        if ordered[0].arch.number < machine.capability < ordered[-1].arch.number
        else ""
    )
    lacks_ptx = ordered[0].arch.number < machine.capability and not any(target.is_ptx for target in ordered)
    return f"built for {span}{between}{', with no PTX' if lacks_ptx else ''}"
