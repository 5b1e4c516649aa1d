"""What every report has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from ..diagnostics import Diagnostic


class Report(ABC):
    """True when its checks hold. `str` gives the text, and `to_dict` the JSON document."""

    def __init__(self, notes: Iterable[Diagnostic], ok: bool = True) -> None:
        self.notes = tuple(dict.fromkeys(notes))
        self.ok = ok and not self._failures

    @property
    def _failures(self) -> list[Diagnostic]:
        return [remark for remark in self.notes if remark.severity == "error"]

    @abstractmethod
    def _lines(self) -> Iterable[str]:
        """The text above the failures."""

    @abstractmethod
    def _facts(self) -> dict[str, Any]:
        """The JSON keys that are this report's own."""

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, "ok": self.ok, **self._facts(), "notes": [remark.to_dict() for remark in self.notes]}

    def __str__(self) -> str:
        return "\n".join([*self._lines(), *map(str, self._failures)])

    def __bool__(self) -> bool:
        return self.ok


def plain(value: object) -> Any:
    """Named tuples as JSON has them."""
    if hasattr(value, "_asdict"):
        return {key: plain(field) for key, field in value._asdict().items()}
    return list(map(plain, value)) if isinstance(value, tuple) else value
