"""The toolkits' folders in a call: those of others, and the one that its result needs."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ..cuda.libraries import LOADED_BY_TORCH, SHARED
from ..host.loader import cached_libraries
from .call import Call

_PART = r"(?:/targets/[^/]+)?/(?P<part>include|lib64|lib)(?=/|$|[,:\"'])"


def other_toolkits(call: Call, root: str) -> list[str]:
    """Those whose headers or libraries it names, also if they are not there."""
    named = (
        re.match(f"(/.*?cuda.*?)/*{_PART}", path) for path in (*call.includes, *call.library_folders, *call.values(""))
    )
    folders = dict.fromkeys(match[1] for match in named if match)
    return [folder for folder in folders if _is_another(folder, root)]


def _is_another(folder: str, root: str) -> bool:
    if not os.path.exists(folder):
        return bool(re.fullmatch(r"cuda(-[0-9.]+)?", os.path.basename(folder)))
    theirs, ours = (os.path.realpath(f"{top}/include/cuda_runtime.h") for top in (folder, root))
    is_toolkit = os.path.isdir(f"{folder}/nvvm") and not os.path.exists(f"{folder}/conda-meta")
    return is_toolkit and os.path.exists(theirs) and theirs != ours


def redirected(words: Sequence[str], others: Sequence[str], root: str) -> list[str]:
    """The flags in front serve for what an options file names."""
    pattern = f"(?:{'|'.join(map(re.escape, others))})/*{_PART}"

    def ours(match: re.Match[str]) -> str:
        return f"{root}/{'include' if match['part'] == 'include' else 'lib64'}"

    first = [f"-I{root}/include", f"-I{root}/include/cccl", f"-L{root}/lib64"]
    return [*first, *(re.sub(pattern, ours, word) for word in words)]


def run_paths(call: Call, root: str) -> list[str]:
    """Where the toolkit's libraries really lie, for those that the loader would not find."""
    names = [name for name in call.libraries if name.startswith(SHARED)]
    if call.has("shared") and {"torch", "c10"} & set(call.libraries):
        names = [name for name in names if name not in LOADED_BY_TORCH]
    links = (f"{root}/lib64/lib{name}.so" for name in names)
    files = map(os.path.realpath, filter(os.path.exists, links))
    folders = (os.path.dirname(file) for file in files if not _is_known_to_the_loader(file))
    return list(dict.fromkeys(folders))


def for_nvcc(folder: str) -> str:
    """nvcc hands the linker's arguments to a shell."""
    import shlex

    return folder if shlex.quote(folder) == folder else '"' + shlex.quote(folder) + '"'


def _is_known_to_the_loader(file: str) -> bool:
    name = f"/{os.path.basename(file).partition('.so')[0]}.so."
    return any(name in path and os.path.realpath(path) == file for path in cached_libraries())
