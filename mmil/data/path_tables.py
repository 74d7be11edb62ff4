"""Tables of image paths, with any of the columns label, caption, split, group and bag."""

import os
from collections import defaultdict
from pathlib import Path

from mmil.data.catalog import SPLIT_NAMES, Bag, Catalog, Image, label_matrix, settle_validation
from mmil.data.labels import label_sets
from mmil.data.tables import Row, read_table
from mmil.errors import InputError

PATH = ("path", "image", "file", "filename", "file_name", "filepath", "file_path", "image_path", "name")
OPTIONAL = {
    "label": ("label", "labels", "class"),
    "caption": ("caption", "captions", "text", "tags"),
    "split": ("split",),
    "group": ("group",),
    "bag": ("bag",),
}


def read_path_table(table: Path, columns: str | None) -> Catalog:
    """Paths are relative to the table's folder. Rows that repeat an image add labels and captions to it."""
    root = Path(os.path.abspath(table)).parent
    rows_of_bags: dict[str, list[Row]] = defaultdict(list)
    for row in read_table(table, columns, {"path": PATH}, OPTIONAL):
        if not row.cells["path"]:
            raise InputError(f"{row.where}: the path is blank; fill it in or delete the row")
        row.cells["path"] = _below(root, row.cells["path"])
        rows_of_bags[row.cells.get("bag") or row.cells["path"]].append(row)
    classes, labels = label_matrix(label_sets(rows_of_bags.values()))
    splits = settle_validation([split_of(name, rows) for name, rows in rows_of_bags.items()], labels)
    bags = [
        Bag(name, _images(rows), agreed(name, rows, "group"), split)
        for (name, rows), split in zip(rows_of_bags.items(), splits, strict=True)
    ]
    return Catalog(str(root), classes, bags, labels)


def _below(root: Path, cell: str) -> str:
    path = Path(cell.replace("\\", "/"))
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _images(rows: list[Row]) -> tuple[Image, ...]:
    captions: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        captions[row.cells["path"]].append(row.cells.get("caption", ""))
    return tuple(Image(path, tuple(dict.fromkeys(filter(None, texts)))) for path, texts in sorted(captions.items()))


def agreed(name: str, rows: list[Row], role: str) -> str:
    """The one value that a bag's rows give in a column."""
    value = ""
    for row in rows:
        if cell := row.cells.get(role):
            if value and cell != value:
                raise InputError(f"{row.where}: {name} has two values of {role}, {value} and {cell}; keep one")
            value = cell
    return value


def split_of(name: str, rows: list[Row]) -> str:
    for row in rows:
        if cell := row.cells.get("split"):
            if cell.lower() not in SPLIT_NAMES:
                raise InputError(f"{row.where}: the split {cell} is not train, val or test")
            row.cells["split"] = SPLIT_NAMES[cell.lower()]
    return agreed(name, rows, "split")
