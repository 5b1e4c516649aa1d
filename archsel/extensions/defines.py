"""The macros of an extension."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

Macro = Sequence[str | None]  # as distutils has them: (name, value) defines, and (name,) undefines

_SAFE = r"[\w.+=-]*"


def for_nvcc(macros: Iterable[Macro]) -> tuple[list[str], str]:
    """Flags, and a header to include first. nvcc splits a -D value at commas and hands it to a shell."""
    final = {str(macro[0]).partition("(")[0].partition("=")[0]: macro for macro in macros}
    flags, lines = [], []
    for macro in final.values():
        if len(macro) == 1:
            flags.append(f"-U{macro[0]}")
            continue
        text = str(macro[0]) if macro[1] is None else f"{macro[0]}={macro[1]}"
        name, equals, value = text.partition("\n")[0].partition("=")  # gcc ends a definition with its line
        if re.fullmatch(_SAFE, text, re.ASCII):
            flags.append(f"-D{text}")
        else:
            lines.append(
                f"#define {name} {value if equals else 1}\n\n"
            )  # the empty line ends one with a last backslash
    return flags, "".join(lines)


def skipped_macro(source: str) -> str:
    """How a project's other sources can tell that one was left out."""
    return "ARCHSEL_SKIPPED_" + re.sub("[^A-Z0-9]", "_", PurePath(source).stem.upper())
