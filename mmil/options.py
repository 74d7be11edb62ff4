"""A stage's signature is the one statement of its options, their defaults, limits and help."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Unpack, get_args, get_origin, get_type_hints

from mmil.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Help:
    text: str
    least: float = -math.inf
    most: float = math.inf
    above: float = -math.inf
    below: float = math.inf
    metavar: str | None = None
    default: Any = None  # of an option in a group, which has no signature to state it

    def check(self, name: str, value: float) -> None:
        for fits, rule in (
            (math.isfinite(value), "finite"),
            (value >= self.least, f"at least {self.least:g}"),
            (value <= self.most, f"at most {self.most:g}"),
            (value > self.above, f"above {self.above:g}"),
            (value < self.below, f"below {self.below:g}"),
        ):
            if not fits:
                raise InputError(f"{flag(name)} must be {rule}, not {value}")


Out = Annotated[Path, Help("The file to write.")]
Jobs = Annotated[int | None, Help("Threads to use. Default: the cores that this process may use.", least=1, most=1024)]
Seed = Annotated[int, Help("Seed of the random draws.", least=0, most=2**32 - 1)]
Split = Annotated[Path | None, Help("Table of name and split, as `mmil split` writes it.")]
NegativeLabel = Annotated[str | None, Help("The label of bags that hold no class, such as 'empty'.", metavar="NAME")]
Device = Annotated[str, Help("Where torch runs: auto, cpu, cuda or cuda:N.")]
Precision = Annotated[Literal["auto", "float32", "bfloat16"], Help("auto is bfloat16 where the hardware has it.")]
InputSize = Annotated[int | None, Help("Backbones: side of the square input. Default: its own.", least=32, most=2048)]
Tiles = Annotated[
    int, Help("Backbones: cut the image into N x N tiles of --size, for small subjects.", least=1, most=8)
]
Memory = Annotated[float, Help("GiB for training instances; beyond it they are sampled or streamed.", above=0)]
Columns = Annotated[
    str | None, Help("Other headers in your tables, as in label=Species,path=Photo.", metavar="ROLE=HEADER,...")
]
ShardOption = Annotated[str | None, Help("Do only part I of N, from 0. `mmil merge` joins the parts.", metavar="I/N")]
PerClass = Annotated[int | None, Help("Training bags of each class; the rest test.", least=1)]
TestPerClass = Annotated[int | None, Help("With --per-class: test on only this many of each class.", least=1)]

MEMORY = 2.0


def flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def stage(function: Callable[P, R]) -> Callable[P, R]:
    """Take text for paths, and hold each argument to its annotation, from Python as from the command line.

    Options that several stages share are a `TypedDict`, which a stage takes as `**options: Unpack[Group]`.
    """
    signature = _with_groups_spelt_out(inspect.signature(function))

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            bound.arguments[name] = _checked(name, value, *get_args(signature.parameters[name].annotation))
        return function(*bound.args, **bound.kwargs)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked


def _with_groups_spelt_out(signature: inspect.Signature) -> inspect.Signature:
    parameters = []
    for parameter in signature.parameters.values():
        if get_origin(parameter.annotation) is Unpack:
            parameters += [
                inspect.Parameter(name, parameter.KEYWORD_ONLY, default=get_args(kind)[1].default, annotation=kind)
                for name, kind in get_type_hints(get_args(parameter.annotation)[0], include_extras=True).items()
            ]
        else:
            parameters.append(parameter)
    return signature.replace(parameters=parameters)


def _checked(name: str, value: Any, kind: Any, help: Help) -> Any:
    if value is None:
        return None
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if kind == list[Path]:
        return [Path(path) for path in ([value] if isinstance(value, str | Path) else value)]
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise InputError(f"{flag(name)} must be one of {', '.join(get_args(kind))}, not {value}")
    if kind in (int, float):
        help.check(name, value)
        return kind(value)
    return Path(value) if kind is Path else value


def options_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY}


def passes_options_to(
    *stages: Callable[..., Any], without: Iterable[str] = ()
) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Spell out a function's `**options` as the options of `stages`."""

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        signature = inspect.signature(function)
        parameters = {name: p for name, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        for other in stages:
            for name, parameter in options_of(other).items():
                if name not in without:
                    parameters.setdefault(name, parameter)
        function.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        return function

    return decorate


def options_for(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that `function` takes."""
    return {name: options[name] for name in options_of(function) if name in options}


def given(
    options: Mapping[str, Any], stages: Iterable[Callable[..., Any]], but: Iterable[Callable[..., Any]]
) -> list[str]:
    """The options that are away from their defaults, of those that `stages` take and none of `but` does."""
    shared = {name for other in but for name in options_of(other)}
    own = {name: option.default for each in stages for name, option in options_of(each).items() if name not in shared}
    return [name for name, default in own.items() if options.get(name, default) != default]


def whole_numbers(name: str, text: str, least: int, most: int) -> list[int]:
    """The value of an option such as `--patch-sizes 48,72`."""
    parts = [part.strip() for part in str(text).split(",")]
    if not all(part.isdecimal() and least <= int(part) <= most for part in parts):
        raise InputError(f"{flag(name)} must be whole numbers from {least} to {most}, joined by commas, not {text}")
    return sorted({int(part) for part in parts})
