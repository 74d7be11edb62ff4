"""The options of every stage that reads DATA, and the refusal of those that nothing in a command would use."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from mmil.data.headers import CORNERS, DATA_ROLES, named_headers
from mmil.errors import InputError
from mmil.options import Columns, Help, flag

Separator = Literal[";", "|", ",", "space", "none"]
LabelSeparator = Annotated[Separator | None, Help("What parts the labels in one cell. Default: told from the cells.")]
Exclude = Annotated[
    str | None, Help("Leave out files and folders that match, as in '*_thumb.jpg,old'.", metavar="PATTERN,...")
]
ClassLevel = Annotated[int | None, Help("Which level of folders names the classes; 1 is the top.", least=1)]


class DataOptions(TypedDict, total=False):
    """How to read DATA."""

    columns: Columns
    images_: Annotated[Path | None, Help("The folder with the images that a table or COCO file names.", metavar="DIR")]
    exclude: Exclude
    label_separator: LabelSeparator
    class_level: ClassLevel


READING = tuple(name for name in DataOptions.__annotations__ if name != "columns")

_BOXES = ("image", "path", *CORNERS)
_ROLES_OF_OPTION = {
    "split": ("name", "path", "split"),
    "boxes": (*_BOXES, "score"),
    "truth": (*_BOXES, "label", "tag"),
    "true_boxes": (*_BOXES, "label", "tag"),
    "tags": (*_BOXES, "tag"),
    "synonyms": ("tag", "word"),
    "source": DATA_ROLES,  # a corpus, or what `import` reads
    "labels": ("name", "path", "label", "group", "split"),
}


def require_usable(arguments: Mapping[str, Any]) -> None:
    """Refuse the reading options, and the roles in --columns, that no input of a command would use.

    `arguments` are the stage's, by name. The stages that `run` calls are not held to this: each gets all its options.
    """
    given = [arguments.get(name) or [] for name in ("data", "inputs", "stores", "store")]
    inputs = [Path(path) for value in given for path in (value if isinstance(value, list) else [value])]
    reads_data = any(not _is_store(path) for path in inputs)
    roles = {*(DATA_ROLES if reads_data else ())}
    roles.update(*(its_roles for option, its_roles in _ROLES_OF_OPTION.items() if arguments.get(option)))
    for role, header in named_headers(arguments.get("columns")).items():
        if role not in roles:
            raise InputError(f"--columns {role}={header}: no table of this command has a {role} column; leave it out")
    if inputs and not reads_data and "class_level" in arguments:
        for name in READING:
            if arguments.get(name) is not None:
                raise InputError(f"{inputs[0]}: is a store, but {flag(name)} is for reading DATA; give it to `extract`")


def _is_store(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x89HDF"
