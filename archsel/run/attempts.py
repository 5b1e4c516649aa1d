"""Makes one call of a compiler, and again with repairs while it fails. Both stand-ins end here."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ..process import relay
from ..process.relay import Attempt
from ..spec.options import FLAG_VARIABLES
from . import call as calls
from . import paths
from .call import Call
from .setting import CCBIN, HEADERS, Record, Setting

if TYPE_CHECKING:
    from ..failures.repair import Repair


class Job:
    """A call, as archsel changes it. `root` is the stand-in's tree."""

    def __init__(self, compiler: str, words: Sequence[str], setting: Setting, root: str, is_nvcc: bool) -> None:
        self.compiler, self.words, self.setting, self.root, self.is_nvcc = compiler, list(words), setting, root, is_nvcc
        self.cleanup = ExitStack()
        self.repairs: list[Repair] = []
        self.asked = self.call()
        self.foreign = paths.other_toolkits(self.asked, root)
        self._folder = _folder()

    def call(self) -> Call:
        before, after = (os.environ.get(name, "") if self.is_nvcc else "" for name in FLAG_VARIABLES)
        return calls.read(before, self.words, after)

    @property
    def ccbin(self) -> str:
        return os.path.join(self.root, CCBIN) if self.setting.ccbin else ""

    def remove(self, names: Collection[str]) -> None:
        remover = calls.Remover(names, self.temporary)
        self.words = remover.from_words(self.words)
        for name in filter(os.environ.get, FLAG_VARIABLES if self.is_nvcc else ()):
            os.environ[name] = remover.from_text(os.environ[name])

    def use_the_toolkit(self) -> None:
        """In place of others under --intercept; and so that the result finds its libraries."""
        if self.foreign and self.setting.intercept:
            self.words, self.foreign = paths.redirected(self.words, self.foreign, self.root), []
        if self.asked.links and not self.foreign:
            for folder in paths.run_paths(self.asked, self.root):
                self.words += ["-Xlinker", "-rpath", "-Xlinker", paths.for_nvcc(folder) if self.is_nvcc else folder]

    def settle(self, first: Attempt | None = None) -> Attempt:
        """The last attempt, which alone is shown."""
        may_repair = self.setting.repairs and self.asked.can_be_repeated

        def attempt() -> Attempt:
            return relay.run([self.compiler, *self.words], may_repair, may_repair and self.asked.prints_its_result)

        last = first or attempt()
        while may_repair and (repairs := self._repairs_for(last)):
            for repair in repairs:
                self.remove(repair.removed)
                self.words += repair.added
            self.repairs += repairs
            last = attempt()
        last.show()
        return last

    def record(self, last: Attempt) -> Record:
        toolkit, call = self.setting.toolkit, self.asked
        torch = (folder.removesuffix("/include") for folder in call.includes if folder.endswith("/torch/include"))
        return Record(
            nvcc=toolkit.nvcc or "",
            release=toolkit.release,
            folder=self._folder,
            output=call.output,
            compiles=False,
            before=(),
            after=(),
            status=last.status,
            complaint=_said(last) if last.status else "",
            words=self.words if last.status else (),
            is_nvcc=self.is_nvcc,
            is_probe=call.is_probe(self._folder),
            source="".join(call.sources[:1]),
            repairs=[(repair.trouble, repair.advice) for repair in self.repairs],
            foreign=self.foreign,
            torch=next(torch, ""),
        )

    def temporary(self, text: str) -> str:
        import tempfile  # slow to import, and few calls need it

        file = self.cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="archsel-"))  # noqa: SIM115
        file.write(os.fsencode(text))
        file.flush()
        return file.name

    def _repairs_for(self, failed: Attempt) -> list[Repair]:
        if failed.status <= 0 or failed.was_interrupted:
            return []
        from ..failures.failure import Failure  # a call that succeeds need not load these
        from ..failures.repair import Site
        from ..failures.repairs import next_repairs

        call, folder = self.call(), self._folder
        failure = Failure(_said(failed), call.words, self.setting.toolkit.release, os.environ, self.is_nvcc)
        site = Site(
            self.root, HEADERS, self.ccbin, folder, call.sources, call.includes, call.is_probe(folder), os.path.exists
        )
        return next_repairs(failure, site, self.repairs)


def _said(failed: Attempt) -> str:
    from ..failures.failure import without_colours

    return without_colours(failed.said())


def _folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # the build has removed it
        return ""
