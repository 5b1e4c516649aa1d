"""A project's own `lerp`, as in helper_math.h, which clashes with that of C++20 | a `<math.h>` without C++20's"""

from __future__ import annotations

import re
from collections.abc import Iterator

from .. import standards
from ..failure import Failure
from ..repair import Repair, Site

_FIRST_WITH_LERP = 20
_DEFINITION = r"\b(?:float|double)\s+lerp\s*\("


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    """torch passes -std=c++20 to its extensions."""
    is_defined = any(re.search(_DEFINITION, failure.code_at(error)) for error in failure.errors)
    is_ambiguous = failure.about("lerp") and 'function "std::lerp(' in failure.said  # nvcc objects only to a call
    if standards.year_of(failure.words) >= _FIRST_WITH_LERP and (is_defined or is_ambiguous):
        yield Repair("C++20 has a lerp of its own", "rename the project's", (f"-I{site.headers}/own-lerp",))
