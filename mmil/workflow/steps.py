"""One step of a plan: a command with its arguments, to be run now or as a cluster's job."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from mmil.commands import public
from mmil.options import Command, options_for

_WRITTEN = ("save_model", "cache", "index", "keep_for")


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

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.out, self.options.get("save_model")) if path]

    @property
    def files_named(self) -> list[Path]:
        """The files and folders that its options give it to read."""
        values = {name: value for name, value in self.options.items() if value and name not in _WRITTEN}
        return [Path(value) for name, value in values.items() if isinstance(value, Path) or name == "source"]

    @property
    def paths_read(self) -> list[Path]:
        inputs = [path for each in self.inputs for path in (each if isinstance(each, list) else [each])]
        return inputs + self.files_named

    def __call__(self) -> Any:
        function = public(self.command) if isinstance(self.command, str) else self.command
        return function(*self.inputs, *([self.out] if self.out else []), **self.options)
