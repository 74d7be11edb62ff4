"""A stage with its arguments, to be run now or as a cluster's job."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from mmil.options import options_for


class Call(NamedTuple):
    stage: Callable[..., Any]
    inputs: tuple[Any, ...]
    out: Path | None
    options: dict[str, Any]

    @classmethod
    def of(cls, stage: Callable[..., Any], *inputs: Any, out: Path | None, options: Mapping[str, Any]) -> Self:
        """With those of `options` that the stage takes."""
        return cls(stage, inputs, out, options_for(stage, options))

    def __call__(self) -> Any:
        return self.stage(*self.inputs, *([self.out] if self.out else []), **self.options)
