"""What is wrong with built files, in words, for `inspect` and `matrix verify`. One cause gives one finding."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..binary.found import Unread
from ..cuda import catalog, pytorch
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.targets import Target
from ..diagnostics import Diagnostic, failure, warning
from ..plan.formats import spec_text, with_machine_code
from ..text import counted, listed, names
from ..verdict.kernels import FileAssessment
from .advice import advise
from .files import Examined

_MOST_HELP = 3


class _Cause(NamedTuple):
    verdict: Verdict
    has: str
    reason: str
    kind_of_file: tuple[bool, bool]  # which decides the advice


def gpu_findings(files: Sequence[Examined], machines: Sequence[Machine], level: Verdict) -> Iterator[Diagnostic]:
    victims: dict[tuple[_Cause, Machine], list[int]] = defaultdict(list)
    for index, file in enumerate(files):
        for machine in machines:
            found = file.assessments[machine]
            if found.has_empty_link:  # which has a finding of its own
                continue
            if found.verdict < level or found.verdict == Verdict.PARTIAL:
                cause = _Cause(found.verdict, names(found.has), found.gist, (file.uses_torch, file.is_nvidias))
                victims[cause, machine].append(index)
    shared: dict[tuple[_Cause, tuple[int, ...]], list[Machine]] = defaultdict(list)
    for (cause, machine), indexes in victims.items():
        shared[cause, tuple(indexes)].append(machine)
    for (cause, places), failing in shared.items():
        yield _gpu_finding([files[index] for index in places], failing, machines, cause, level)
    for file in files:
        yield from empty_link(file.path, file.assessments)


def empty_link(name: str, assessments: Mapping[Machine, FileAssessment]) -> Iterator[Diagnostic]:
    """Fail a file whose device link took no kernels for a GPU. No project means that, so no level lets it pass."""
    if gpus := [machine.gpu for machine, found in assessments.items() if found.has_empty_link]:
        message = f"the device link of {name} took no kernels for {listed(dict.fromkeys(gpus))}"
        yield failure("empty-link", message, "give the link the same targets as the compiles")


def unchecked(found: Unread, is_error: bool) -> Diagnostic:
    """Say that a file went unread."""
    message = f"{found.path} went unchecked: it is {found.why}"
    if is_error:
        return failure("unread-file", message, "give it whole, in a form that archsel reads, or leave it out")
    return warning("unread-file", message)


def _gpu_finding(
    files: Sequence[Examined], failing: Sequence[Machine], machines: Sequence[Machine], cause: _Cause, level: Verdict
) -> Diagnostic:
    file, found = files[0], files[0].assessments[failing[0]]
    who, where = _subject(files), listed(dict.fromkeys(machine.gpu for machine in failing))
    runs, it_has = ("runs", "it has") if len(files) == 1 else ("run", "they have")
    has, reason = cause.has or "no loadable image", found.reason if len(failing) == 1 else cause.reason
    if cause.verdict == Verdict.NONE:
        code, message = "no-kernel-image", f"{who} cannot run on {where}: {it_has} {has}; {reason}"
    elif cause.verdict == Verdict.JIT:
        code, message = "needs-jit", f"{who} {runs} on {where} only by compiling PTX: {it_has} {has}"
    else:
        share = f"{found.failing} of its {file.containers} containers" if len(files) == 1 else "some containers"
        code, message = (
            "partial",
            f"{who} {runs} only in part on {where}: {share} have kernels that cannot run, with {has}; {reason}",
        )
    return (failure if cause.verdict < level else warning)(code, message, _help(files, failing, machines, level))


def _help(files: Sequence[Examined], failing: Sequence[Machine], machines: Sequence[Machine], level: Verdict) -> str:
    targets = frozenset(target for file in files for target in file.targets)
    cures: dict[str, list[str]] = defaultdict(list)
    for machine in failing:
        cures[_cure(files[0], targets, machine, machines, level)].append(machine.gpu.label)
    if len(cures) == 1:
        return next(iter(cures))
    lines = [f"for {listed(gpus)}: {cure}" for cure, gpus in cures.items()]
    more = [f"and {len(lines) - _MOST_HELP} more; name one GPU for its own"] if len(lines) > _MOST_HELP else []
    return "\n".join([*lines[:_MOST_HELP], *more])


def _cure(
    file: Examined, targets: frozenset[Target], machine: Machine, machines: Sequence[Machine], level: Verdict
) -> str:
    advice = advise(file.code(machine)._replace(targets=targets), machine, level, machines)
    is_uneven = file.assessments[machine].verdict == Verdict.PARTIAL and not advice.first and not advice.instead
    if is_uneven and file.is_nvidias:
        return "NVIDIA's libraries hold separate code for each GPU, so this is usual"
    if is_uneven:  # the same list again would give the same file
        return f"its sources have different targets, often on purpose; if not, give every source the same: {advice}"
    if file.is_nvidias and advice.build:
        return str(advice._replace(build="install a release of it for a CUDA that supports this GPU and driver"))
    return str(advice)


def target_findings(files: Sequence[Examined], required: Sequence[Target]) -> Iterator[Diagnostic]:
    lacking, patchy = defaultdict(list), defaultdict(list)
    for file in files:
        if file.missing:
            lacking[names(file.missing), names(sorted(file.targets)), file.uses_torch].append(file)
        if file.patchy:
            patchy[names(file.patchy)].append(file)
    for (missing, has, for_torch), alike in lacking.items():
        lacks, it_has = ("lacks", "it has") if len(alike) == 1 else ("lack", "they have")
        message = f"{_subject(alike)} {lacks} {missing}: {it_has} {has or 'no loadable image'}"
        yield failure("missing-target", message, _building(required, alike[0].targets, for_torch))
    for some, alike in patchy.items():
        yield warning("patchy-target", f"only some containers with kernels have {some} in {_subject(alike)}")


def _building(required: Sequence[Target], has: frozenset[Target], for_torch: bool) -> str:
    """What is required, and of what the file has now, all that the same toolkits build."""
    archs = {target.arch for target in required}
    releases = [release for release, kit in catalog.TOOLKITS.items() if archs <= kit.archs]
    if not releases:
        return f'no one toolkit builds "{spec_text(required)}", so split the build'
    kept = {release: [t for t in has if t.arch in catalog.TOOLKITS[release].archs] for release in releases}
    best = max(reversed(kept.values()), key=len)
    toolkits = catalog.release_range([release for release in releases if kept[release] == best])
    dropped = f" (that drops {names(sorted(has.difference(best)))})" if len(best) < len(has) else ""
    # nvcc would merge a plain target into its family's, and the required one would still be missing.
    numbers = {target.arch.number for target in required}
    merging = [t for t in best if t.arch.suffix == "f" and t.arch.number in numbers]
    wanted = [*required, *(target for target in best if target not in merging)]
    if for_torch and all(target.arch in pytorch.ACCEPTED for target in wanted):
        return f'rebuild with TORCH_CUDA_ARCH_LIST="{spec_text(with_machine_code(wanted))}" and {toolkits}{dropped}'
    return f'build "{spec_text(wanted)}" with {toolkits}{dropped}'


def _subject(files: Sequence[Examined]) -> str:
    package = files[0].package
    if len(files) > 1 and package and all(file.package == package for file in files):
        members = (file.path.removeprefix(f"{package}/") for file in files)
        return f"{counted(len(files), 'file')} in {package} ({listed(members, 3)})"
    return listed((file.path for file in files), 3)
