"""Why a build failed: a cause, or an honest "unknown"."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterator

from ..cuda.libraries import LIBRARIES, library_of
from ..cuda.targets import dotted, version_text
from ..diagnostics import Diagnostic, Place, failure
from ..failures.causes import (
    gone_from_torch,
    known_cause,
    missing_dependency,
    ran_out_of_memory,
    unsynchronised_warp_function,
)
from ..failures.eras import Era, era_of
from ..failures.failure import Error, Failure
from ..failures.repairs.driver_stub import OF_THE_DRIVER
from ..text import listed
from . import again, project, pythons
from .ended import Ended
from .setting import Record

_MOST_FAILURES = 50  # that are read
_MOST_CAUSES = 3
_WITH_WARPS = Era("", last=(12, 9))  # the toolkits that have compute_60


def causes(ended: Ended) -> list[Diagnostic]:
    failed = [record for record in ended.records if record.status and not record.is_probe][:_MOST_FAILURES]
    last = ended.calls[-1] if ended.calls else None
    probes = [last] if last and last.is_probe and last.status else []  # configuring may have stopped on it
    found = [cause for record in failed or probes if (cause := next(_of_call(record, ended), None))]
    by_code = {cause.code + cause.help: cause for cause in reversed(found)}
    return list(reversed(by_code.values()))[:_MOST_CAUSES] or [next(_of_build(ended, failed, probes))]


def _of_build(ended: Ended, failed: list[Record], probes: list[Record]) -> Iterator[Diagnostic]:
    if not failed:
        yield from pythons.causes(ended)
        yield from project.causes(ended)
    unfit = (note for note in ended.plan.notes if note.code in ("unfit-toolkit", "host-compiler"))
    if not failed or ended.toolchain.needs.libraries:
        yield from (note._replace(severity="error") for note in unfit)
    if failed or probes:
        yield _unknown((failed or probes)[0], ended)
    seen = "no compiler's call failed" if ended.calls else "it called no compiler through archsel"
    message = f"the command failed, and archsel knows no cause: {seen}"
    yield failure("unknown-cause", message, ["the command's own output above should say why", *pythons.guesses(ended)])


def _failure(record: Record) -> Failure:
    return Failure(record.complaint, record.words, record.release, os.environ, record.is_nvcc)


def _of_call(record: Record, ended: Ended) -> Iterator[Diagnostic]:
    fault = _failure(record)
    if record.status in (-signal.SIGKILL, 128 + signal.SIGKILL) or ran_out_of_memory(fault):
        message = f"the compiler was killed on {record.name}, most likely for lack of memory"
        yield failure("out-of-memory", message, again.with_one_job(ended))
    yield from _missing_library(fault, record, ended)
    if record.foreign and not record.is_nvcc:
        yield project.absolute_path(ended, record.foreign[0])
    yield from _of_another_toolkit(fault, record, ended)
    if name := unsynchronised_warp_function(fault):
        yield _without_sync(name, record, ended)
    if record.torch and (gone := gone_from_torch(fault)):
        message = f"the source uses {min(gone.names)}, which torch has removed and no repair can stand in for"
        help = "port it to ATen, as in at::bmm for THC's BLAS, or look for a fork that has"
        yield failure("removed-api", message, help).at(_place(gone, record, ended))
    if record.is_nvcc and (error := known_cause(fault)):
        yield error.diagnostic
    if any(map(os.path.exists, record.foreign)):
        yield project.absolute_path(ended, record.foreign[0])
    if not record.is_probe and (lack := missing_dependency(fault)):
        cause = failure("missing-dependency", f"{record.name} needs {lack[0]}, which was not found", lack[1])
        yield cause.at(_place(fault.errors[-1], record, ended)) if fault.missing_header else cause


def _missing_library(fault: Failure, record: Record, ended: Ended) -> Iterator[Diagnostic]:
    """missing-library | a CUDA library or its header is missing | `--libraries` and `--download`"""
    names = [*filter(None, [fault.missing_header]), *fault.missing_libraries]
    wanted = set(filter(None, map(library_of, names)))
    lacking = wanted - ended.toolchain.installed.libraries
    if lacking:
        message = f"{record.name} needs {listed(LIBRARIES[name].title for name in sorted(lacking))}"
        yield failure(
            "missing-library", f"{message}, which {ended.toolkit} lacks", again.with_libraries(ended, lacking)
        )
    stubs = os.path.join(ended.variables["CUDA_HOME"], "lib64", "stubs")
    for name in set(fault.missing_libraries) & set(OF_THE_DRIVER):
        if not os.path.exists(f"{stubs}/lib{name}.so"):
            message = f"-l{name} needs a driver or a toolkit's stub, and neither is here"
            yield failure("missing-library", message, again.with_a_fetched_toolkit(ended))


def _of_another_toolkit(fault: Failure, record: Record, ended: Ended) -> Iterator[Diagnostic]:
    """removed-api, newer-api | the source uses what this toolkit has removed, or does not have yet | the same command
    with `--cuda` and `--download`, if a toolkit both has it and fits
    """
    if not (uses := era_of(fault)):
        return
    both = Era("", max(use.era.first for use in uses), min(use.era.last for use in uses))
    is_removed = record.release > uses[0].era.last
    what = listed(dict.fromkeys(use.name for use in uses), 3)
    message = f"the source uses {what}, which CUDA {version_text(record.release)} "
    edits = [f"change the source to use {use.era.instead}" for use in uses[:1] if use.era.instead]
    cause = failure(
        "removed-api" if is_removed else "newer-api",
        message + ("no longer has" if is_removed else "does not have yet"),
        [again.with_toolkit(ended, ended.request, both, "build with a toolkit that has it"), *edits],
    )
    yield cause.at(_place(uses[0].error, record, ended))


def _without_sync(name: str, record: Record, ended: Ended) -> Diagnostic:
    """removed-api | warp functions without `_sync` | CUDA 12 and a spec such as `9.0(6.0)`. That changes
    `__CUDA_ARCH__`, so it is your choice
    """
    spec = " ".join(f"{dotted(n)}(6.0)" if n >= 70 else dotted(n) for n in sorted(ended.capabilities))
    sentence = (
        "compile the source as for 6.0; code under `#if __CUDA_ARCH__ >= 700` then vanishes, so it is your choice"
    )
    way = again.with_toolkit(ended, ended.request._replace(spec=spec), _WITH_WARPS, sentence)
    message = f"{record.name} uses {name}, and from 7.0 on such warp functions exist only with _sync"
    return failure("removed-api", message, [way, "change the source to use the _sync forms"])


def _unknown(record: Record, ended: Ended) -> Diagnostic:
    """unknown-cause | none of these | none: it gives the first error, with its file and line"""
    fault = _failure(record)
    lines = [line for line in fault.said.splitlines() if line.strip()]
    complaints = [
        line for line in lines if re.search(r"error|fatal|undefined reference|cannot find|multiple def", line)
    ]
    errors = [error for error in fault.errors if "error" in error.text] or fault.errors
    first = errors[0].text if errors else (complaints or lines or [f"it ended with status {record.status}"])[0]
    what = "the last call, a probe by the build system," if record.is_probe else record.name
    with_repairs = ended.request._replace(no_repair=False).remedy("allow repairs")
    ways = [with_repairs] if ended.request.no_repair else []
    cause = failure("unknown-cause", f"{what} failed, and archsel knows no cause: {first.strip()[:300]}", ways)
    return cause.at(_place(errors[0], record, ended)) if errors else cause


def _place(error: Error, record: Record, ended: Ended) -> Place:
    return Place(ended.shown(os.path.join(record.folder, error.file)), error.line)
