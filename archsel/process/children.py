"""The one process runner: never a shell, a timeout for every question, and no descendant left behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

QUERY_TIMEOUT = 15.0
MAX_OUTPUT = 16 << 20

Result = TypeVar("Result")
_RUNNING: dict[Child, threading.Thread] = {}


class Outcome(NamedTuple):
    output: str  # stdout and stderr together
    failure: str  # empty after exit code 0; else such as "exited with 2"

    @property
    def complaint(self) -> str:
        """The failure, with the start of what the tool said."""
        said = " ".join(self.output[:1000].split())[:200]
        return f'{self.failure}: "{said}"' if said else self.failure


class Child:
    """A process that runs while the caller does other work. Leaving the `with` block ends it."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        most_output: int = MAX_OUTPUT,
        grace: float = 0,
    ) -> None:
        self._output, self._most_output, self._grace = b"", most_output, grace
        self._process: subprocess.Popen[bytes] | None = None
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | dict(env) if env else None,
                start_new_session=True,  # so that a wrapper's or a compiler's own children can be ended with it
            )
        except OSError as error:
            self._start_failure = f"could not be started ({error.strerror})"
            return
        self._reader = threading.Thread(target=self._read, args=[self._process], daemon=True)
        self._reader.start()

    def _read(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        with process.stdout:
            self._output = process.stdout.read(self._most_output + 1)
        if len(self._output) <= self._most_output:
            process.wait()

    def _write(self, process: subprocess.Popen[bytes], data: bytes) -> None:
        assert process.stdin
        with contextlib.suppress(OSError, ValueError), process.stdin:  # it may have exited already
            process.stdin.write(data)

    def ends_within(self, seconds: float) -> bool:
        if self._process:
            self._reader.join(seconds)
        return not self._process or not self._reader.is_alive()

    def finish(self, timeout: float | None = None, stdin: bytes = b"") -> Outcome:
        if not self._process:
            return Outcome("", self._start_failure)
        timeout = timeout or QUERY_TIMEOUT
        if stdin:  # the child may never read it, and the timeout must still hold
            threading.Thread(target=self._write, args=[self._process, stdin], daemon=True).start()
        else:
            self._write(self._process, b"")
        self._reader.join(timeout)
        code = self._process.returncode
        if self._reader.is_alive():
            failure = f"gave no answer in {timeout:g} s"
        elif len(self._output) > self._most_output:
            failure = f"printed more than {self._most_output >> 20} MB"
        else:
            failure = _failure(code)
        return Outcome(self._output.decode(errors="replace"), failure)

    def __enter__(self) -> Child:
        _RUNNING[self] = threading.current_thread()
        return self

    def __exit__(self, *_: object) -> None:
        del _RUNNING[self]
        self.end()
        if self._process:
            self._write(self._process, b"")

    def end(self) -> None:
        """With `grace`, it first gets that many seconds to clean up."""
        if self._process and self._grace and self._process.returncode is None:
            self._process.terminate()
            self._reader.join(self._grace)
        if self._process and (self._reader.is_alive() or self._process.returncode is None):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait(5)  # one stuck in the GPU driver cannot be reaped


def run(command: Sequence[str], timeout: float | None = None) -> Outcome:
    with Child(command) as child:
        return child.finish(timeout)


def attended(command: Sequence[str], env: Mapping[str, str]) -> str:
    """For as long as it takes, with all its output on stderr. Gives the failure, if any."""
    try:
        child = subprocess.Popen(command, stdout=2, env=os.environ | dict(env))
    except OSError as error:
        return f"could not be started ({error.strerror})"
    try:
        return _failure(child.wait())
    finally:
        if child.poll() is None:  # an installer undoes its half-done work on Ctrl-C, and on no other signal
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(1)  # the terminal may have sent it already
            child.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
            child.wait()


def _failure(code: int | None) -> str:
    return "" if code == 0 else f"crashed with signal {-code}" if code and code < 0 else f"exited with {code}"


def in_parallel(jobs: Sequence[Callable[[], Result]], workers: int) -> list[Result]:
    """For jobs that wait on children. After a failure or Ctrl-C no more start, and those under way are ended."""
    from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait  # slow to import

    own: set[threading.Thread] = set()
    with ThreadPoolExecutor(workers, initializer=lambda: own.add(threading.current_thread())) as pool:
        futures = [pool.submit(job) for job in jobs]
        try:
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for child, thread in list(_RUNNING.items()):
                if thread in own:
                    threading.Thread(target=child.end).start()  # each may take its time
    return [future.result() for future in futures]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def which(name: str) -> list[str]:
    """Every match on PATH, in order; shutil.which gives only the first."""
    paths = (program(folder, name) for folder in os.get_exec_path() if folder)
    return list(filter(is_program, paths))


def program(folder: str, name: str) -> str:
    return os.path.join(folder, f"{name}.exe" if sys.platform == "win32" else name)


def is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
