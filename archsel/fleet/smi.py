"""The output of `nvidia-smi --query-gpu=... --format=csv`: any columns, from any number of hosts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..diagnostics import ArchselError, Place, note
from ..text import listed, quoted
from . import rows
from .model import Read, Sighting

LISTING = ("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv")

_HOST_PREFIX = re.compile(r"(?P<host>[A-Za-z][\w.-]*|[0-9.]{7,}): +")  # from pdsh, clush or srun --label
_NO_HOSTS = ("WARNING", "ssh", "bash", "sh", "Error", "error")
_HOST_LINE = re.compile(r"(?P<style>==> |#+ *|-+ |=+ |)(?P<host>[\w.@/-]+):?(?: <==| -+| =+)?")
_RULE = re.compile(r"[-=|:,;\s]+")
_SUPPLEMENT = re.compile(r"(?i)sep=.|#.*|WARNING: infoROM.*|MIG \S+ +Device +[0-9]+:.*")
_ERROR = re.compile(r"(?i): |fail|error|unable|not found|no devices")


def read(source: str, text: str) -> Read | None:
    """None if it has neither a header nor a GPU."""
    reader = _Reader(source)
    for number, prefix, line in _lines(text):
        reader.take(number, prefix, line)
    has_gpu = any(each.gpu or rows.BRAND.match(each.text) for each in reader.sightings)
    if not reader.columns and not has_gpu:
        return None
    titles = [note("skipped-line", f"passed over {listed(map(quoted, reader.titles))} above the header")]
    return Read([*reader.sightings, *reader.silent_hosts()], titles if reader.titles else [])


class _Reader:
    """A line that is neither a GPU nor a heading may be a host's error, so it counts as a GPU that is unknown."""

    def __init__(self, source: str) -> None:
        self.sightings: list[Sighting] = []
        self.titles: list[str] = []
        self.columns: rows.Columns | None = None
        self._source, self._host = source, ""
        self._styles: dict[str, str] = {}  # for each heading's host, what came before its name
        self._loose: list[Sighting] = []  # lines that may turn out to be a title

    def take(self, number: int, prefix: str, line: str) -> None:
        header, row = rows.read(line, self.columns)
        if header:
            self._start(header)
        elif row.bad_driver:
            help = "save it with a header that says driver_version, and write it as in 535.104.05"
            message = f"{quoted(row.bad_driver)} is no driver version"
            raise ArchselError("faulty-file", message, help, place=Place(self._source, number))
        elif row.gpu:
            self.sightings.append(Sighting(row.node or prefix or self._host, line, row.gpu, row.driver))
        elif not _RULE.fullmatch(line):
            self._take_other(number, row.node or prefix, line)

    def _take_other(self, number: int, node: str, line: str) -> None:
        if not node and not rows.BRAND.match(line) and (heading := _HOST_LINE.fullmatch(line)):
            self._host = heading["host"]
            self._styles[self._host] = heading["style"]
        elif not _SUPPLEMENT.fullmatch(line):
            self.sightings.append(Sighting(node or self._host or f"{self._source}:{number}", line, None))
            if not self.columns and not node and not self._host and not _ERROR.search(line):
                self._loose.append(self.sightings[-1])

    def _start(self, header: rows.Columns) -> None:
        if not self.columns and not any(sighting.gpu for sighting in self.sightings):
            loose = set(self._loose)
            self.titles = [sighting.text for sighting in self._loose]
            self.sightings = [sighting for sighting in self.sightings if sighting not in loose]
        self.columns = header

    def silent_hosts(self) -> Iterator[Sighting]:
        """Their errors went to stderr. A word after # is a comment, unless other hosts are written so."""
        heard = {sighting.node for sighting in self.sightings} if self._styles else set()
        styles = {style for host, style in self._styles.items() if host in heard}
        styles.add("")
        for host, style in self._styles.items():
            if host not in heard and style in styles:
                yield Sighting(host, "it printed nothing", None)


def reported(output: str) -> list[Sighting]:
    """The GPUs in a job's output, among whatever else srun says."""
    found = (rows.read(line, None)[1] for _, _, line in _lines(output))
    return [Sighting("", "", row.gpu, row.driver) for row in found if row.driver]


def _lines(text: str) -> Iterator[tuple[int, str, str]]:
    for number, line in enumerate(text.replace("\ufeff", "").replace("\xa0", " ").splitlines(), 1):
        prefix = _HOST_PREFIX.match(line) if ": " in line else None
        host = prefix["host"] if prefix and prefix["host"] not in _NO_HOSTS else ""
        if line := line[prefix.end() if prefix and host else 0 :].strip():
            yield number, host, line
