"""Carries out repairs on a call that failed. A call that succeeds does not load this."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..calls.nvcc import TARGET_FLAGS
from ..diagnostics import ArchselError
from ..failures import prelude, standards
from ..failures.failure import Failure, without_colours
from ..failures.prelude import Language
from ..failures.repair import Repair, Site
from ..failures.repairs import next_repairs
from ..host.files import write_if_changed
from ..process import relay
from . import files, paths
from .setting import HEADERS

if TYPE_CHECKING:
    from .job import Job

_PRELUDES = "preludes"  # in the stand-ins' tree. They last, since the build's lists of dependencies name them
_LONG_AGO = 1_000_000_000  # in 2001
_OF_THE_OUTPUT = """c compile dc device-c dw device-w S fsyntax-only ptx cubin fatbin optix-ir ltoir cuda lib o
    output-file odir output-directory MD MMD MP MF MT MQ MJ dependency-output dependency-target-name
    generate-dependencies-with-compile generate-nonsystem-dependencies-with-compile generate-dependency-targets
    save-temps keep P dlto"""


def failure_of(job: Job, failed: relay.Attempt) -> Failure:
    said = without_colours(failed.said())
    return Failure(said, job.call().words, job.setting.toolkit.release, os.environ, job.is_nvcc, files.read_text)


def mend(job: Job, failed: relay.Attempt) -> bool:
    """Change the job's call by the repairs for this failure. False if there is none left to try."""
    site = _site(job)
    failure = failure_of(job, failed)
    repairs = next_repairs(failure, site, job.repairs)
    if including := [repair for repair in repairs if repair.header]:
        path = _prelude(job, [*job.repairs, *including], site)
        if path and not _changes_a_bystander(job, path, [*job.repairs, *including], site):
            job.words = ["-include", path, *_without_the_prelude(job)]
            job.prelude = path
        else:
            job.unplaced = (including[0].trouble, including[0].advice)
            repairs = [repair for repair in repairs if not repair.header]
    for repair in repairs:
        job.remove(repair.removed)
        job.words += repair.added
        if repair.linked:
            job.words[:0] = [_compiled(job, repair.linked)]
    job.repairs += repairs
    if not repairs and job.prelude and _has_broken_a_bystander(job, failure, site):
        job.unplaced = next((repair.trouble, repair.advice) for repair in job.repairs if repair.header)
    if repairs:
        job.add_run_paths()
    return bool(repairs)


def got_further(job: Job, earlier: relay.Attempt, later: relay.Attempt) -> bool:
    """Whether the later attempt is rid of an error. If not, its repair was beside the point."""
    before, after = (failure_of(job, attempt).errors for attempt in (earlier, later))
    has_other_places = {error[:2] for error in after} != {error[:2] for error in before}
    return not before or has_other_places or len(after) < len(before)


def dividing_headers(job: Job) -> list[str]:
    """The project's own headers that the standard which a repair raised reads differently than the one it had."""
    years = [year for repair in job.repairs if repair.raised for year in repair.raised]
    if not years or years[0] == years[-1]:
        return []
    call = job.call()
    found = []
    for source in call.sources:
        own_source = os.path.realpath(source)
        # A folder after -isystem may be the project's, as with CMake's SYSTEM.
        near = (os.path.join(job.folder, ""), os.path.join(os.path.dirname(os.path.dirname(own_source)), ""))
        for name, is_a_systems in prelude.files_in(_preprocessed(job, source)).items():
            path = os.path.realpath(name)
            is_a_header = path != own_source and (not is_a_systems or path.startswith(near))
            is_own = is_a_header and not paths.is_of_a_library(path, job.context.root)
            if is_own and standards.tells_apart(files.read_text(path), years[0], years[-1]):
                found.append(path)
    return list(dict.fromkeys(found))


def _site(job: Job) -> Site:
    call, root = job.call(), job.context.root
    return Site(
        call=call,
        folder=job.folder,
        toolkit=root,
        headers=HEADERS,
        ccbin=job.ccbin,
        names_another_toolkit=bool(paths.other_toolkits(call, root)),
        exists=os.path.exists,
        read_file=files.read_text,
        preprocessed=cache(partial(_preprocessed, job)),
        cpu_of=_cpu_of,
    )


def _prelude(job: Job, repairs: Sequence[Repair], site: Site) -> str:
    """Write the header that brings those of all these repairs, and return its path; empty if none would be right."""
    languages = dict.fromkeys(repair.language for repair in repairs if repair.language)
    parts = [_part_for(language, repairs, site) for language in languages]
    if not parts or not all(parts):
        return ""
    text = "".join(parts)
    path = Path(job.context.root, _PRELUDES, f"{hashlib.sha256(os.fsencode(text)).hexdigest()[:16]}.h")
    try:
        write_if_changed(path, text)
        os.utime(path, (_LONG_AGO, _LONG_AGO))  # ninja would build again what began before its header was written
    except (ArchselError, OSError):
        return job.temporary(text)
    return str(path)


def _part_for(language: Language, repairs: Sequence[Repair], site: Site) -> str:
    """Empty if the sources in this language differ in their settings, so that no one text serves them all."""
    own = [repair for repair in repairs if repair.language == language]
    own.sort(key=lambda repair: not repair.goes_first)
    uses = [repair.needed_at for repair in own if repair.needed_at]
    texts = [text for text in map(site.preprocessed, site.call.sources) if prelude.language_of(text) == language]
    is_of_a_library = cache(partial(paths.is_of_a_library, root=site.toolkit))
    settings = [prelude.settings_of(text, uses, is_of_a_library) for text in texts]
    if not all(texts) or any(each != settings[0] for each in settings):
        return ""
    return prelude.text(language, list(dict.fromkeys(repair.header for repair in own)), settings[0])


def _bystanders(repairs: Sequence[Repair], site: Site) -> list[str]:
    """The call's sources that get the prelude only because they share the call with one that needs it."""
    uses = [repair.needed_at for repair in repairs if repair.needed_at]
    sources = site.call.sources if uses and len(site.call.sources) > 1 else []
    return [source for source in sources if not any(prelude.reaches(site.preprocessed(source), use) for use in uses)]


def _changes_a_bystander(job: Job, path: str, repairs: Sequence[Repair], site: Site) -> bool:
    """Whether this prelude would send one of them down another branch of an `#if`."""
    is_of_a_library = cache(partial(paths.is_of_a_library, root=site.toolkit))
    for source in _bystanders(repairs, site):
        texts = (site.preprocessed(source), _preprocessed(job, source, "-include", path))
        before, after = (prelude.own_lines(text, is_of_a_library) for text in texts)
        if before - after:
            return True
    return False


def _has_broken_a_bystander(job: Job, failure: Failure, site: Site) -> bool:
    """Whether the first error is in one of them, which compiles without the prelude."""
    for source in _bystanders(job.repairs, site):
        if failure.errors and prelude.reaches(site.preprocessed(source), failure.errors[0]):
            words = [*_for_one_source(job, source), "-c", "-o", job.temporary("", ".o")]
            return not relay.run([job.compiler, *words], holds_errors=True).status
    return False


def _without_the_prelude(job: Job) -> list[str]:
    return job.remover([f"include={job.prelude}"]).from_words(job.words)


def _for_one_source(job: Job, source: str) -> list[str]:
    """The call's arguments without the prelude, its other inputs and its outputs, and for its first architecture."""
    call = job.call()
    others = [f"={name}" for name in call.inputs if name != source]
    writing = [f"Wp,={value}" for value in call.values("Wp,") if value.startswith("-M")]
    removed = [*_OF_THE_OUTPUT.split(), *others, *writing, *(TARGET_FLAGS if job.is_nvcc else ())]
    return [*job.remover(removed).from_words(_without_the_prelude(job)), *job.first_target_flags()]


def _preprocessed(job: Job, source: str, *first: str) -> str:
    """One source of the call as the preprocessor leaves it, with its #define lines; up to its error, if it has one."""
    words = [*first, *_for_one_source(job, source), "-E", "-Xcompiler=-dD" if job.is_nvcc else "-dD"]
    return relay.run([job.compiler, *words], holds_errors=True, holds_output=True).printed()


def _compiled(job: Job, source: str) -> str:
    """Compile a C file of archsel's with the call's compiler, and return the object."""
    output = job.temporary("", ".o")
    flags = ["-Xcompiler=-fPIC", *job.ccbin_flags()] if job.is_nvcc else ["-fPIC"]
    relay.run([job.compiler, *flags, "-x", "c", "-c", source, "-o", output], holds_errors=True)
    return output


def _cpu_of(compiler: str) -> str:
    program = shutil.which(compiler) or shutil.which("gcc", path=compiler)  # -ccbin may name a folder
    if not program:
        return ""
    try:
        answer = relay.run([program, "-dumpmachine"], holds_errors=True, holds_output=True)
    except OSError:
        return ""
    return "" if answer.status else answer.printed().strip().partition("-")[0]
