"""A stage's signature is the one statement of its options, their defaults, limits and help."""

import functools
import inspect
import math
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack, get_args, get_origin, get_type_hints

from mmil.commands import public
from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError

Command = Callable[..., Any] | str  # a stage, or its name

_SMALLEST, _LARGEST = 1e-12, 1e12  # so that a number and its square are finite and not 0 in float32
_LARGEST_INTEGER = 2**31 - 1


@dataclass(frozen=True)
class Help:
    """An option's line in `--help`, and the limits of its value."""

    text: str
    least: float = -math.inf
    most: float = math.inf
    above: float = -math.inf
    below: float = math.inf
    metavar: str | None = None
    default: Any = None  # of an option in a group, which has no signature to state it

    def check(self, name: str, value: float, whole: bool) -> None:
        largest = self.most if self.most < math.inf else _LARGEST_INTEGER if whole else _LARGEST
        for fits, rule in (
            (abs(value) < math.inf, "finite"),
            (value >= self.least, f"at least {self.least:.10g}"),
            (value > self.above, f"above {self.above:.10g}"),
            (value < self.below, f"below {self.below:.10g}"),
            (value <= largest, f"at most {largest:.10g}"),
            (value >= -_LARGEST, f"at least {-_LARGEST:g}"),
            (value == 0 or abs(value) >= _SMALLEST, f"no nearer to 0 than {_SMALLEST:g}"),
            (not whole or value % 1 == 0, "a whole number"),
        ):
            if not fits:
                raise InputError(f"{flag(name)} must be {rule}, not {reprlib.repr(value)}")


Out = Annotated[Path, Help("The file to write.")]
Jobs = Annotated[int | None, Help("Threads to use. Default: the cores that this process may use.", least=1, most=1024)]
Seed = Annotated[int, Help("Seed of the random draws.", least=0, most=2**32 - 1)]
Split = Annotated[Path | None, Help("Table of name and split, as `mmil split` writes it.")]
NegativeLabel = Annotated[str | None, Help("The label of bags that hold no class, such as 'empty'.", metavar="NAME")]
Device = Annotated[str, Help("Where torch runs: auto, cpu, cuda or cuda:N.")]
Precision = Annotated[
    Literal["auto", "float32", "bfloat16"],
    Help("float32 is exact. auto is the fastest: 8 bits and merged tokens for DINOv2, else bfloat16 if it can."),
]
InputSize = Annotated[
    int | None, Help("Backbones: the input has about N x N pixels. Default: its own.", least=32, most=2048)
]
TrueObjects = Annotated[
    Path | None, Help("True boxes to score by: a table of image, label, x0, y0, x1, y1, or COCO, YOLO or VOC files.")
]
TrueBoxes = Annotated[
    Path | None,
    Help(
        "Also learn from the boxes of some training images: as for --truth, or corrections.", metavar="TABLE|COCO|YOLO"
    ),
]
Corrections = Annotated[
    Path | None,
    Help("Labels and boxes that you corrected, as a report downloads them; or names and labels.", metavar="TABLE"),
]
TrueMasks = Annotated[Path | None, Help("True masks to score by, named like the images.", metavar="DIR")]
Tiles = Annotated[
    int, Help("Backbones: cut the image into N x N tiles of --size, for small subjects.", least=1, most=8)
]
Memory = Annotated[
    float, Help("GiB for training instances; beyond it they are sampled or streamed.", above=0, most=1e6)
]
Columns = Annotated[
    str | None, Help("Other headers in your tables, as in label=Species,path=Photo.", metavar="ROLE=HEADER,...")
]
ShardOption = Annotated[str | None, Help("Do only part I of N, from 0. `mmil merge` joins the parts.", metavar="I/N")]
PerClass = Annotated[int | None, Help("Training bags of each class; the rest test.", least=1)]
TestPerClass = Annotated[int | None, Help("With --per-class: test on only this many of each class.", least=1)]

MEMORY = 2.0


def command_name(name: str) -> str:
    """A Python name as the command line spells it: `learn_codebook` is learn-codebook."""
    return name.strip("_").replace("_", "-")


def flag(name: str) -> str:
    """The command line's option for a keyword argument: `lambda_` is --lambda."""
    return "--" + command_name(name)


def stage[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Take text for paths, and hold each argument to its annotation, from Python as from the command line.

    Options that several stages share are a `TypedDict`, which a stage takes as `**options: Unpack[Group]`.
    """
    signature = _with_groups_spelt_out(inspect.signature(function))

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = checked_arguments(checked, args, kwargs)
        with single_threaded_libraries():
            return function(*bound.args, **bound.kwargs)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked


def checked_arguments(
    function: Callable[..., Any], args: Iterable[Any], kwargs: Mapping[str, Any]
) -> inspect.BoundArguments:
    """The arguments of a call of a stage, each held to its annotation."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    for name, value in bound.arguments.items():
        bound.arguments[name] = _checked(bound.signature.parameters[name], value)
    return bound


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


def _checked(parameter: inspect.Parameter, value: Any) -> Any:
    """`value` as the type that the parameter is annotated with. None stands for the default."""
    if value is None and parameter.default is not parameter.empty:
        return parameter.default
    kind, help = get_args(parameter.annotation)
    kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
    shown = flag(parameter.name) if parameter.kind is parameter.KEYWORD_ONLY else parameter.name

    def require(fits: bool, what: str) -> None:
        if not fits:
            found = reprlib.repr(value) if isinstance(value, str | Real | None) else f"this {type(value).__name__}"
            raise InputError(f"{shown} must be {what}, not {found}")

    if kind is Path:
        require(isinstance(value, str | os.PathLike), "a path")
        return Path(value)
    if get_origin(kind) is list:
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        require(bool(values) or parameter.default is not parameter.empty, "one or more")
        one = parameter.replace(annotation=Annotated[get_args(kind)[0], help], default=parameter.empty)
        return [_checked(one, each) for each in values]
    if get_origin(kind) is Literal:
        require(isinstance(value, str) and value in get_args(kind), f"one of {', '.join(get_args(kind))}")
    elif kind is bool:
        require(getattr(value, "ndim", 0) == 0 and value in (True, False), "True or False")
        return bool(value)
    elif kind in (int, float):
        require(isinstance(value, Real) and not isinstance(value, bool), "a number")
        help.check(parameter.name, int(value) if isinstance(value, Integral) else float(value), whole=kind is int)
        return kind(value)
    elif kind is str and isinstance(value, os.PathLike):  # a path must not be taken for a name, such as a service's
        return os.path.join(".", value) if len(Path(value).parts) == 1 else os.fspath(value)
    elif kind is str:
        require(isinstance(value, str | Integral), "text")
        return str(value)
    return value


def options_of(function: Command) -> dict[str, inspect.Parameter]:
    """A stage's keyword arguments, which are its command's options."""
    parameters = inspect.signature(public(function) if isinstance(function, str) else function).parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY}


def passes_options_to[R](
    *stages: Command, without: Iterable[str] = ()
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


def options_for(function: Command, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that `function` takes."""
    return {name: options[name] for name in options_of(function) if name in options}


def changed_options(options: Mapping[str, Any], stages: Iterable[Command], but: Iterable[Command] = ()) -> list[str]:
    """The options that are away from their defaults, of those that `stages` take and none of `but` does."""
    shared = {name for other in but for name in options_of(other)}
    own = {name: option.default for each in stages for name, option in options_of(each).items() if name not in shared}
    return [name for name, default in own.items() if options.get(name, default) != default]


def whole_numbers(name: str, text: str, least: int, most: int) -> list[int]:
    """The value of an option such as `--patch-sizes 48,72`."""
    parts = [part.strip() for part in str(text).split(",")]
    if not all(part.isdecimal() and len(part) < 20 and least <= int(part) <= most for part in parts):
        raise InputError(f"{flag(name)} must be whole numbers from {least} to {most}, joined by commas, not {text}")
    return sorted({int(part) for part in parts})
