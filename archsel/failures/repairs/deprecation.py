"""`-Werror` on something that CUDA or torch has deprecated | that warning left out of `-Werror`"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..failure import Failure
from ..repair import Repair, Site

_BY_THE_HOST = r"\[-Werror[=,](?:-W)?deprecated-declarations\]"
_BY_NVCC = r"error(?: #[0-9]+(?:-D)?)?: .* was declared deprecated"
_THEIRS = r"""\b(?: cu(?:da|blas|fft|rand|solver|sparse)?[A-Z] | CU | (?:at|c10|cub|cuda|thrust|torch):: | __\w
    | (?:u?long(?:long)?|double)4 )"""


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    deprecated = [error for error in failure.errors if re.search(f"{_BY_THE_HOST}|{_BY_NVCC}", error.text)]
    if not deprecated or not all(re.search(_THEIRS, " ".join(error.names), re.VERBOSE) for error in deprecated):
        return
    if any(re.search(_BY_NVCC, error.text) for error in deprecated):
        added = "-Wno-deprecated-declarations"  # nvcc cannot keep one kind of warning out of -Werror all-warnings
    else:
        added = f"{'-Xcompiler=' * failure.is_nvcc}-Wno-error=deprecated-declarations"
    advice = "replace it, or leave deprecations out of -Werror"
    yield Repair("-Werror stops at something that is deprecated", advice, (added,))
