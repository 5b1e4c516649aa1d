"""The socket on which the hook asks. It lies in the run's folder of records, which only its user can enter."""

from __future__ import annotations

import json
import os
import signal
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

SOCKET = "hook.socket"

Handler = Callable[[dict[str, Any]], Mapping[str, object]]

_PATIENCE = 10  # seconds, for a question that has been announced


class Server:
    def __init__(self, listener: socket.socket, handlers: Mapping[str, Handler]) -> None:
        self._listener, self._handlers = listener, handlers
        self._waiting: list[socket.socket] = []

    def is_wanted(self) -> bool:
        """Whether someone is waiting for an answer."""
        with suppress(OSError):
            self._waiting.append(self._listener.accept()[0])
        return bool(self._waiting)

    def serve(self) -> None:
        while self.is_wanted():
            with self._waiting.pop(0) as line:
                _answer(line, self._handlers)


@contextmanager
def listening(folder: str, handlers: Mapping[str, Handler]) -> Iterator[Server]:
    """Yield a server. SIGIO tells when someone has come."""
    import fcntl  # it cannot be imported on Windows

    with ExitStack() as cleanup:
        cleanup.callback(signal.signal, signal.SIGIO, signal.signal(signal.SIGIO, lambda *_: None))
        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        handle = os.open(folder, os.O_PATH)  # a socket's path must be short
        cleanup.callback(os.close, handle)
        listener.setblocking(False)
        with suppress(OSError):  # some file systems hold no sockets; the build then keeps the run's first choice
            listener.bind(f"/proc/self/fd/{handle}/{SOCKET}")
            listener.listen(socket.SOMAXCONN)
            fcntl.fcntl(listener, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(listener, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
        yield Server(listener, handlers)


def _answer(line: socket.socket, handlers: Mapping[str, Handler]) -> None:
    line.settimeout(_PATIENCE)
    try:
        with line.makefile("rb") as reader:
            facts = json.loads(reader.readline())
    except (OSError, ValueError):  # it has died meanwhile
        return
    answer = handlers[facts["question"]](facts)
    with suppress(OSError):
        line.sendall(json.dumps(answer).encode())
