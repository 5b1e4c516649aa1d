"""A project's own `lerp`, as in helper_math.h, which clashes with that of C++20 | a `<math.h>` without C++20's"""

from __future__ import annotations

import re
from collections.abc import Iterator

from .. import standards
from ..failure import Failure
from ..repair import Repair, Site

FIRST_WITH_LERP = 20
_CALL_OF_STD = r"(?<!cuda::)\bstd::lerp\s*\("
_DEFINITION = r"\b(?:float|double)\s+lerp\s*\("


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    """torch passes -std=c++20 to its extensions."""
    is_defined = any(re.search(_DEFINITION, failure.code_at(error)) for error in failure.errors)
    is_ambiguous = failure.about("lerp") and 'function "std::lerp(' in failure.said  # nvcc objects only to a call
    if standards.year_of(failure.words) >= FIRST_WITH_LERP and (is_defined or is_ambiguous):
        yield Repair("C++20 has a lerp of its own", "rename the project's", hiding_flags(site))


def hiding_flags(site: Site) -> tuple[str, ...]:
    """The flags that keep C++20's lerp from winning over a project's, whose arguments may have another order."""
    folder = f"-I{site.headers}/own-lerp"
    if any(re.search(_CALL_OF_STD, site.preprocessed(source)) for source in site.call.sources):
        return (folder,)
    return (folder, "-DARCHSEL_NO_STD_LERP")
