"""Errors that users can act on."""

from collections.abc import Sequence
from importlib.util import find_spec


class InputError(Exception):
    """A wrong call or bad input. The message is one line that names the file and the cause."""


class UnreadableError(Exception):
    """One image cannot be used. The run skips it and records the message as the cause."""


def require_extra(module: str, extra: str, asker: str) -> None:
    """Refuse what `asker` names, such as an option, unless the optional `module` is installed."""
    if find_spec(module) is None:
        raise InputError(
            f"{asker} needs a package that is not installed; in mmil's clone, run: pip install '.[{extra}]'"
        )


def some(names: Sequence[object], limit: int = 3) -> str:
    """Name the first few of many things.

    >>> some(["a", "b", "c", "d"])
    'a, b, c and 1 more'
    """
    shown = ", ".join(map(str, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
