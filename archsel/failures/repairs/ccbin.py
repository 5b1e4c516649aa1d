"""A `-ccbin` that is missing or refused | a host compiler that nvcc accepts"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from ..causes import CCBIN_FLAG, blames_host_compiler
from ..failure import Failure
from ..repair import Repair, Site


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    named = re.findall(rf"{CCBIN_FLAG}[=\s]+(\S+)", " ".join(failure.words))
    if failure.is_nvcc and named and named[-1] != site.ccbin and blames_host_compiler(failure):
        added = ("-ccbin", site.ccbin) if site.ccbin else ()
        trouble = f"-ccbin {posixpath.basename(named[-1].rstrip('/'))} is missing or refused"
        yield Repair(trouble, "leave the host compiler to the user", added, ("ccbin", "compiler-bindir"))
