"""What a new compiler refuses: C from before C23, a missing cast, a flaw in an unused template | the earlier rule"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..failure import Failure
from ..repair import Repair, Site

# Each means what the cast or the `int` would. A call with no declaration is not here: it can cut a pointer short.
_ONCE_WARNINGS = r"""\[-W( incompatible-(?:function-)?pointer-types | int-conversion | implicit-int | return-mismatch
    | template-body | missing-template-arg-list-after-template-kw )\]$"""
_NEW_IN_C23 = r"""-std=c23 | cannot[ ]be[ ]defined[ ]via[ ].typedef | before[ ].(?:true|false|bool|nullptr|constexpr)\b
    | too[ ]many[ ]arguments[ ]to[ ]function .* expected[ ]0 | previous[ ]declaration .* \(void\)
    | error:[ ].*incompatible[ ]pointer[ ]type .* \(\*\)\(void\) | note:[ ]expected .* \(\*\)\(void\)"""


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    prefix = "-Xcompiler=" * failure.is_nvcc
    is_c = bool(site.call.sources) and all(source.endswith(".c") for source in site.call.sources)
    names_a_standard = any("-std=" in word for word in failure.words)
    if is_c and not names_a_standard and re.search(_NEW_IN_C23, failure.messages, re.VERBOSE):
        yield Repair("the compiler's default is now C23", "pass -std=gnu17", (f"{prefix}-std=gnu17",))
        return
    refuses_warnings = any(re.search(r"-Werror(?:=$|$|[ ,])", word) for word in failure.words)
    for error in () if refuses_warnings else failure.errors:
        if found := re.search(_ONCE_WARNINGS, error.text, re.VERBOSE):
            added = (f"{prefix}-Wno-error={found[1]}",)
            yield Repair(f"-W{found[1]} is now an error", "mend what that warning shows", added)
