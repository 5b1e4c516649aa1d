"""The host sources whose code depends on CUDA, though their objects may name none of its symbols."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from .buildfiles import MOST_BYTES, start_of
from .sources import MOST_FILES

_INCLUDE = re.compile(rb'include[ \t]*[<"](?:[^>"\n]*/)?([^>"\n/]{1,200})')
_CONDITION = rb"(?:el)?if[^\n]*(?:CUDA|GPU|NVCC|CPU_?ONLY)"
_CUDAS_HEADER = rb'include[ \t]*[<"](?:cuda|cublas|cudnn|vector_types|thrust/)'
_ASKS = re.compile(rb"#[ \t]*(?:%s|%s)" % (_CONDITION, _CUDAS_HEADER))


def stems_of(paths: Sequence[str]) -> set[str]:
    """The stems of those that include CUDA's headers or ask for it in an #if, also through the project's headers."""
    includers = defaultdict(list)
    waiting = []
    for path in paths[:MOST_FILES]:
        text, name = start_of(path, MOST_BYTES), os.path.basename(path)
        if _ASKS.search(text):
            waiting.append(name)
        for header in _INCLUDE.findall(text):
            includers[os.fsdecode(header)].append(name)
    for name in waiting:
        waiting += includers.pop(name, ())
    return {name.partition(".")[0] for name in waiting}
