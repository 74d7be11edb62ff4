"""Each stage as a typer command, and the exit codes."""

import inspect
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Annotated, Any, NoReturn, get_args

import typer

from mmil import __version__
from mmil.api import entry_point
from mmil.cli import printing
from mmil.cli.help import GroupedCommands, GroupedOptions
from mmil.commands import COMMANDS
from mmil.errors import InputError
from mmil.messages import to_standard_error
from mmil.options import command_name, flag

_JSON = inspect.Parameter(
    "json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print JSON.")],
)


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, help = get_args(parameter.annotation)
    name = flag(parameter.name)
    if parameter.name == "out":
        setting = typer.Option("--out", "-o", help=help.text, metavar=help.metavar)
    elif parameter.kind is parameter.KEYWORD_ONLY:
        name = f"{name}/--no-{name[2:]}" if parameter.default is True else name
        setting = typer.Option(name, help=help.text, metavar=help.metavar)
    else:
        setting = typer.Argument(help=help.text, metavar=help.metavar)
    return parameter.replace(annotation=Annotated[kind, setting])


def _command(stage: Callable[..., Any]) -> Callable[..., None]:
    def command(**arguments: Any) -> None:
        as_json = arguments.pop("json", False)
        result = stage(**arguments)
        printing.show(stage.__name__, result, as_json)

    parameters = [_for_typer(parameter) for parameter in inspect.signature(stage).parameters.values()]
    parameters += [_JSON] if stage.__name__ in printing.AS_TEXT else []
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = stage.__doc__
    return command


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mmil {__version__}")
        raise typer.Exit


def build_app(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(cls=GroupedCommands, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

    @app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
    def mmil(
        version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    ) -> None:
        """Learn to classify images, and to find the objects in them, from a label or a caption for each image.

        A bag is one image, or several with one label. A store is an HDF5 file that mmil wrote.
        `mmil COMMAND --help` gives a command's options.

        Example: mmil run photos -o results
        """

    for stage in map(entry_point, names):
        summary = inspect.cleandoc(stage.__doc__ or "").splitlines()[0]
        app.command(command_name(stage.__name__), cls=GroupedOptions, short_help=summary)(_command(stage))
    return app


def _fail(message: str, status: int) -> NoReturn:
    print(f"mmil: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)


def _silence_decoders() -> None:
    """A damaged image gets a line from mmil, which names it."""
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")


def run_command_line() -> int | None:
    """Run the command in `sys.argv`, and give its exit status. All its output has been flushed by then."""
    sys.stdout.reconfigure(encoding="utf-8", write_through=False)  # type: ignore[union-attr]
    to_standard_error()
    _silence_decoders()
    arguments = sys.argv[1:] or ["--help"]
    try:
        app = build_app([name for name in COMMANDS if command_name(name) == arguments[0]] or COMMANDS)
        status: int | None = app(arguments, prog_name="mmil", standalone_mode=False)
        sys.stdout.flush()
    except InputError as error:
        _fail(str(error), 2)
    except typer.TyperException as error:
        _fail(f"{' '.join(error.format_message().split())} See --help.", 2)
    except BrokenPipeError:  # as after `mmil dump | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2 if error.filename else 1)
    except MemoryError:
        _fail("out of memory; lower --memory or --jobs", 1)
    except RuntimeError as error:
        if type(error).__name__ != "OutOfMemoryError":  # torch's, which is not imported here
            raise
        _fail("the GPU is out of memory; lower --size or --memory, or use --device cpu", 1)
    return status
