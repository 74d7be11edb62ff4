"""The options of every stage that reads DATA."""

from pathlib import Path
from typing import Annotated, Literal, TypedDict

from mmil.options import Columns, Help

Separator = Literal[";", "|", ",", "space", "none"]
LabelSeparator = Annotated[Separator | None, Help("What parts the labels in one cell. Default: told from the cells.")]
Exclude = Annotated[
    str | None, Help("Leave out files and folders that match, as in '*_thumb.jpg,old'.", metavar="PATTERN,...")
]
ClassLevel = Annotated[int | None, Help("Which level of folders names the classes; 1 is the top.", least=1)]


class DataOptions(TypedDict, total=False):
    """How to read DATA."""

    columns: Columns
    images: Annotated[Path | None, Help("The folder with the images that a table or COCO file names.", metavar="DIR")]
    exclude: Exclude
    label_separator: LabelSeparator
    class_level: ClassLevel


READING = tuple(name for name in DataOptions.__annotations__ if name != "columns")
