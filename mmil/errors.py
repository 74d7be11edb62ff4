"""Errors that users can act on."""

from collections.abc import Sequence


class InputError(Exception):
    """A wrong call or bad input. The message is one line that names the file and the cause."""


class UnreadableError(Exception):
    """One image cannot be used. The run skips it and records the message as the cause."""


def some(names: Sequence[object], limit: int = 3) -> str:
    """Name the first few of many things.

    >>> some(["a", "b", "c", "d"])
    'a, b, c and 1 more'
    """
    shown = ", ".join(map(str, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
