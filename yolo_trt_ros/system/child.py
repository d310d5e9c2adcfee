"""Run a function in a child process, where it can crash or be cancelled without harm."""

from __future__ import annotations

import logging
import logging.handlers
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection, Pipe
from types import SimpleNamespace
from typing import Any, TypeVar

from yolo_trt_ros.core.errors import DeviceError, InputError, one_line

T = TypeVar("T")
POLL_SECONDS = 0.1
NICENESS = 10  # on a core that is never idle, it still gets a tenth
# A thread calls its own often during long waits. It may raise, to give up.
while_waiting: ContextVar[Callable[[], None]] = ContextVar("while_waiting", default=lambda: None)


class ChildDied(RuntimeError):
    """The child ended without an answer; the message says how."""


class ChildFailed(RuntimeError):
    """The child raised what no user can mend. The message holds its traceback."""

    def __init__(self, summary: str, child_traceback: str) -> None:
        super().__init__(f"internal error in a child process: {summary}\n{child_traceback}")
        self.summary = summary


def call_in_child(
    function: Callable[..., T],
    *arguments: Any,
    timeout: float = math.inf,
    stream: Iterable[tuple[Any, bytes | memoryview]] | None = None,
    is_nice: bool = False,
) -> T:
    """Return `function(*arguments)`, relaying its log. A `stream` is one more argument. Its bytes
    are sent as the child asks for them, with no copy under the GIL."""
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-c", f"import {__name__} as c; c.serve({theirs.fileno()})"],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            # Ctrl-C is for the parent, which then ends the child.
            start_new_session=True,
        )
    with process, ours:
        try:
            if is_nice:
                os.setpriority(os.PRIO_PROCESS, process.pid, NICENESS)
            with suppress(ConnectionError):  # a child that has stopped reading says why
                ours.send((function, arguments, stream is not None))
                if stream is not None:
                    _send(ours, stream)
            return _answer(ours, timeout)
        except (EOFError, ConnectionError):
            code = process.wait()
            how = signal.Signals(-code).name if code < 0 else f"exit code {code}"
            raise ChildDied(how) from None
        finally:
            process.kill()


def _send(connection: Connection, stream: Iterable[tuple[Any, bytes | memoryview]]) -> None:
    for label, data in stream:
        connection.send([label])
        connection.send_bytes(data)
    connection.send([])


def _received(connection: Connection) -> Iterator[tuple[Any, bytes]]:
    while labels := connection.recv():
        yield labels[0], connection.recv_bytes()


def _answer(connection: Connection, timeout: float) -> Any:
    deadline = time.monotonic() + timeout
    while True:
        while_waiting.get()()
        if time.monotonic() > deadline:
            raise InputError(f"no answer in {timeout:g} s")
        if not connection.poll(POLL_SECONDS):
            continue
        kind, value = connection.recv()
        if kind == "result":
            return value
        if kind == "error":
            raise InputError(value)
        if kind == "bug":
            raise ChildFailed(*value)
        logger = logging.getLogger(value.name)
        if logger.isEnabledFor(value.levelno):
            logger.handle(value)


def trouble_with(function: Callable[..., object], *arguments: Any) -> str:
    """Tries foreign code that may raise anything, or crash. Empty if it went well."""
    try:
        call_in_child(function, *arguments)
    except ChildDied as error:
        return f"it crashed with {error}"
    except ChildFailed as error:
        return error.summary
    except InputError as error:
        return str(error)
    return ""


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def serve(descriptor: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(descriptor)
    relay: Any = SimpleNamespace(put_nowait=lambda record: connection.send(("log", record)))
    for name in ("yolo_trt_ros", "yolo_trt_ros.system.progress"):
        logger = logging.getLogger(name)
        logger.addHandler(logging.handlers.QueueHandler(relay))
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
    # Libraries that chatter on the root logger would otherwise write to the user's terminal.
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        function, arguments, has_stream = connection.recv()
        arguments += (_received(connection),) * has_stream
        answer = pickle.dumps(("result", function(*arguments)))
    except InputError as error:
        answer = pickle.dumps(("error", str(error)))
    except Exception as error:
        summary = f"{type(error).__name__}: {one_line(error)}"
        # These are the machine's state, and leave the parent sound.
        is_bug = not isinstance(error, (OSError, MemoryError, DeviceError))
        answer = pickle.dumps(
            ("bug", (summary, traceback.format_exc())) if is_bug else ("error", summary)
        )
    connection.send_bytes(answer)
    os._exit(0)
