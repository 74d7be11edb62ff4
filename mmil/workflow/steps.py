"""One step of a plan: a command with its arguments, to be run now or as a cluster's job."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from mmil.commands import public
from mmil.options import Command, options_for


class Step(NamedTuple):
    """It names its command as a user's script would, so a plan is plain data, and knows no stage's insides."""

    command: Command
    inputs: tuple[Any, ...]
    out: Path | None
    options: dict[str, Any]

    @classmethod
    def of(cls, command: Command, *inputs: Any, out: Path | None, options: Mapping[str, Any]) -> Self:
        """With those of `options` that the command takes."""
        return cls(command, inputs, out, options_for(command, options))

    @property
    def name(self) -> str:
        return self.command if isinstance(self.command, str) else self.command.__name__

    def __call__(self) -> Any:
        function = public(self.command) if isinstance(self.command, str) else self.command
        return function(*self.inputs, *([self.out] if self.out else []), **self.options)
