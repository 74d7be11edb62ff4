"""Stages as users call them, from the command line or from Python."""

import functools
from collections.abc import Callable
from typing import Any

from mmil.commands import public
from mmil.data.usage import require_usable
from mmil.options import checked_arguments


@functools.cache
def entry_point(name: str) -> Callable[..., Any]:
    """The stage, which also refuses reading options that none of its inputs would use.

    A plan's steps skip that check, since they share the options of one call.
    """
    stage = public(name)

    @functools.wraps(stage)
    def command(*args: Any, **kwargs: Any) -> Any:
        bound = checked_arguments(stage, args, kwargs)
        bound.apply_defaults()
        require_usable(bound.arguments)
        return stage(*bound.args, **bound.kwargs)

    command.__module__ = "mmil"  # where pickle looks for it
    return command
