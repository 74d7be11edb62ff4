"""Messages and progress bars, which go to standard error."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger("mmil")
description_log = log.getChild("data")  # what DATA was taken to be
_progress_log = log.getChild("progress")

LOG_SECONDS = 30.0  # between progress lines in a log file


def to_standard_error() -> None:
    """Print messages, as the command-line program does."""
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    _progress_log.setLevel(logging.INFO)  # `quietly` does not hold it back
    log.propagate = False


def progress[T](
    items: Iterable[T], total: int, what: str, unit: str, units_in: Callable[[T], int] = lambda _: 1
) -> Iterable[T]:
    """Show a bar on a terminal, and a line now and then in a log file."""
    return (_drawn if sys.stderr and sys.stderr.isatty() else _logged)(items, total, what, unit, units_in)


def _drawn[T](items: Iterable[T], total: int, what: str, unit: str, units_in: Callable[[T], int]) -> Iterator[T]:
    from tqdm import tqdm

    with tqdm(desc=what, total=total, unit=f" {unit}", leave=False, delay=0.5) as bar:
        for item in items:
            yield item
            bar.update(units_in(item))


class _LoggedLoop:
    """The outermost loop in progress, the only one that writes lines."""

    current: _LoggedLoop | None = None
    lock = threading.Lock()

    def __init__(self, total: int, what: str, unit: str) -> None:
        self.total, self.what, self.unit, self.done = total, what, unit, 0
        self.start = self.last_step = self.last_line = time.monotonic()

    def line(self) -> str:
        text = f"{self.what}: {self.done:,} of {self.total:,} {self.unit}"
        if not self.done:
            return text
        each = max(1e-9, self.last_step - self.start) / self.done
        rate = f"{1 / each:,.1f} a second" if each < 1 else f"{each:,.1f} s each"
        left = max(0, round(self.start + each * self.total - self.last_line))
        return f"{text}, {rate}, {timedelta(seconds=left)} left"


def _logged[T](items: Iterable[T], total: int, what: str, unit: str, units_in: Callable[[T], int]) -> Iterator[T]:
    """An inner loop has no line of its own, but has the outer one's written on time during a long step."""
    own = _LoggedLoop(total, what, unit)
    with _LoggedLoop.lock:
        outer = _LoggedLoop.current = _LoggedLoop.current or own
    try:
        for item in items:
            yield item
            own.done, own.last_step = own.done + units_in(item), time.monotonic()
            if own.last_step - outer.last_line >= LOG_SECONDS and outer.done < outer.total:
                outer.last_line = own.last_step
                _progress_log.info(outer.line())
    finally:
        if outer is own:
            _LoggedLoop.current = None


def count(number: int, noun: str) -> str:
    """
    >>> count(1, "class"), count(1200, "class"), count(0, "bag")
    ('1 class', '1,200 classes', '0 bags')
    """
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'x', 'ch')) else 's'}"


def size(number: float) -> str:
    """A number of bytes, in MB or GB."""
    return f"{number / 1e9:.1f} GB" if number >= 1e9 else f"{number / 1e6:.1f} MB"


@contextmanager
def quietly(logger: logging.Logger = log) -> Iterator[None]:
    """Hold back the messages of stages that run as steps of another. Warnings still show."""
    level = logger.level
    logger.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)
