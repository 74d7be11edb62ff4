"""Messages and progress bars, which go to standard error."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

log = logging.getLogger("mmil")

T = TypeVar("T")


def to_standard_error() -> None:
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False


def progress(items: Iterable[T], total: int, what: str, unit: str) -> Iterable[T]:
    """Show a bar on a terminal, and nothing in a log file."""
    if not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    bar: Iterable[T] = tqdm(items, desc=what, total=total, unit=f" {unit}", leave=False, delay=0.5)
    return bar


def count(number: int, noun: str) -> str:
    """
    >>> count(1, "class"), count(1200, "class"), count(0, "bag")
    ('1 class', '1,200 classes', '0 bags')
    """
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'x', 'ch')) else 's'}"


def size(number: float) -> str:
    return f"{number / 1e9:.1f} GB" if number >= 1e9 else f"{number / 1e6:.1f} MB"


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back the closing lines of stages that run as steps of another. Warnings still show."""
    level = log.level
    log.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)
