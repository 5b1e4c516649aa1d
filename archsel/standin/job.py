"""Makes one call of a compiler, and again with repairs while it fails. Both compilers' stand-ins end here."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ..calls.call import Call
from ..calls.edit import Remover
from ..calls.gcc import GccCall
from ..cuda.targets import version_text
from ..process import relay
from ..process.relay import Attempt
from . import files, paths, records
from .records import Record
from .setting import CCBIN, HEADERS, Context

if TYPE_CHECKING:
    from ..failures.failure import Failure
    from ..failures.repair import Repair


class Job:
    """A call of the host compiler, as archsel changes it."""

    is_nvcc = False

    def __init__(self, compiler: str, words: Sequence[str], context: Context) -> None:
        self.compiler = compiler
        self.words = list(words)
        self.context = context
        self.setting = context.setting
        self.folder = _current_folder()
        self.cleanup = ExitStack()
        self.repairs: list[Repair] = []

    def call(self) -> Call:
        """The call as it now stands."""
        return GccCall.read(self.words, files.read_text)

    @property
    def ccbin(self) -> str:
        return os.path.join(self.context.root, CCBIN) if self.setting.ccbin else ""

    def remover(self, names: Collection[str]) -> Remover:
        return Remover(self.call().grammar, names, files.read_text, self.temporary)

    def remove(self, names: Collection[str]) -> None:
        self.words = self.remover(names).from_words(self.words)

    def use_the_toolkit(self) -> None:
        """Put the toolkit in place of others under --intercept, and see that a link's result finds its libraries."""
        root, call = self.context.root, self.call()
        if self.setting.intercept and (others := paths.other_toolkits(call, root)):
            self.words = paths.redirected(self.words, others, root)
            call = self.call()
        if call.links:
            folders = paths.run_paths(call, self.folder, root)
            if libstdcxx := paths.libstdcxx_for_nccl(call, self.folder, root):
                self.words = [*self.words, f"-L{os.path.dirname(libstdcxx)}"]
                folders.append(os.path.dirname(os.path.realpath(libstdcxx)))
            self.words = paths.with_run_paths(self.words, folders, call, self.is_nvcc)

    def stop_if_torch_differs(self) -> None:
        """End a compile that would mix torch with a CUDA of another major version."""
        record = self._record()
        torch = files.torch_at(record.torch) if record.torch and not record.is_probe else None
        if not torch or not torch.cuda or not record.sources:
            return
        used = self.setting.toolkit.release[0] if self.is_nvcc else record.headers_cuda
        if not used or torch.cuda.partition(".")[0] == str(used):
            return
        toolkit = version_text(self.setting.toolkit.release) if self.is_nvcc else used
        message = f"torch {torch.version} was built with CUDA {torch.cuda}, and {record.name} would use CUDA {toolkit}"
        print(f"archsel: {message}", file=sys.stderr)
        record._replace(status=1, stderr=message, needed_cuda=int(torch.cuda.partition(".")[0])).save()
        sys.exit(1)

    def settle(self, first: Attempt | None = None) -> Attempt:
        """Make the call until it succeeds or no repair is left. The last attempt alone is shown, and returned."""
        call = self.call()
        may_repair = self.setting.repairs and call.can_be_repeated

        def attempt() -> Attempt:
            return relay.run([self.compiler, *self.words], may_repair, may_repair and call.prints_its_result)

        last = first or attempt()
        while may_repair and last.status > 0 and not last.was_interrupted and self.repair(last):
            last = attempt()
        last.show()
        if not self.context.is_in_a_run and not last.status:
            for repair in self.repairs:
                print(f"archsel: repaired {self._record().name}: {repair.trouble}", file=sys.stderr)
        return last

    def repair(self, failed: Attempt) -> bool:
        """Change the call so that it may get past this failure. False if there is nothing left to try."""
        from ..failures.repair import Site  # a call that succeeds need not load these
        from ..failures.repairs import next_repairs

        call = self.call()
        site = Site(
            toolkit=self.context.root,
            headers=HEADERS,
            ccbin=self.ccbin,
            folder=self.folder,
            sources=call.sources,
            includes=call.includes,
            is_probe=call.is_probe(self.folder),
            exists=os.path.exists,
        )
        repairs = next_repairs(self.failure(failed), site, self.repairs)
        for repair in repairs:
            self.remove(repair.removed)
            self.words += repair.added
        self.repairs += repairs
        return bool(repairs)

    def failure(self, failed: Attempt) -> Failure:
        from ..failures.failure import Failure, without_colours

        stderr = without_colours(failed.said())
        return Failure(stderr, self.call().words, self.setting.toolkit.release, os.environ, self.is_nvcc)

    def record(self, last: Attempt) -> Record:
        return self._record()._replace(
            status=last.status,
            stderr=self.failure(last).said if last.status else "",
            repairs=[(repair.trouble, repair.advice) for repair in self.repairs],
        )

    def temporary(self, text: str) -> str:
        """Write a file that lasts as long as this job, and return its path."""
        import tempfile  # slow to import, and few calls need it

        file = self.cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="archsel-"))  # noqa: SIM115
        file.write(os.fsencode(text))
        file.flush()
        return file.name

    def _record(self) -> Record:
        return records.of_call(self.call(), self.context.root, self.folder, self.compiler, self.words)


def _current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # the build has removed it
        return ""
