"""End cleanly on Ctrl-C and SIGTERM, and hold them back during a step that must not be cut in two."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDINGS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR2  # the last warns a job of its time limit


@contextmanager
def ending_by_unwinding() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM raise SystemExit, so that finished work is kept and no traceback is shown."""
    arrived: list[int] = []

    def end(number: int, _: object) -> None:
        arrived.append(number)
        sys.exit(128 + number)

    signal.signal(signal.SIGTERM, end)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is in a shell's background job
        signal.signal(signal.SIGINT, end)
    sys.unraisablehook = _exit_later
    try:
        yield
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):  # all is kept by now
            signal.signal(number, signal.SIG_DFL)
        if arrived:  # a library that was being imported may have made another error of it
            sys.exit(128 + arrived[0])


def _exit_later(lost: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that a signal raises inside a finaliser or a callback, so the signal is sent again."""
    if isinstance(lost.exc_value, SystemExit) and isinstance(lost.exc_value.code, int):
        again = threading.Timer(0.01, os.kill, (os.getpid(), lost.exc_value.code - 128))
        again.daemon = True
        again.start()
    else:
        sys.__unraisablehook__(lost)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the block ends."""
    arrived: list[int] = []
    numbers = _ENDINGS if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: arrived.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])
