"""Tables of image paths, with any of the columns label, caption, split, group, bag and mask."""

from collections import defaultdict
from itertools import compress
from pathlib import Path

import numpy as np

from mmil.data.bag_rows import BagRows, bags_of, require_group_chosen
from mmil.data.catalog import SPLIT_NAMES, Account, Catalog, Image, label_matrix
from mmil.data.folders import Exclusion
from mmil.data.headers import GROUP, LABEL, PATH, SPLIT, named_headers, squashed
from mmil.data.labels import MISSING, label_sets
from mmil.data.locating import images_folder, locate
from mmil.data.masks import with_masks_nearby
from mmil.data.options import DataOptions
from mmil.data.tables import Row, Table, read_table
from mmil.errors import InputError

_OPTIONAL = {
    "label": LABEL,
    "caption": ("caption", "captions", "text", "tags"),
    "split": SPLIT,
    "bag": ("bag",),
    "group": GROUP,
    "mask": ("mask_path", "mask_file", "mask_filename"),
}
_MARKS = {"1": 1, "1.0": 1, "1,0": 1, "true": 1, "0": 0, "0.0": 0, "0,0": 0, "false": 0, "-1": -1, "-1.0": -1}


def read_path_table(path: Path, options: DataOptions, exclusion: Exclusion) -> Catalog:
    """Paths are relative to the table's folder. Rows that repeat an image add labels and captions to it."""
    root, columns = images_folder(path, options.get("images")), options.get("columns")
    named = named_headers(columns)
    several = named["label"].split("+") if "+" in named.get("label", "")[1:-1] else []
    option = ",".join(f"{role}={'none' if several and role == 'label' else name}" for role, name in named.items())
    table = read_table(path, option, {"path": PATH}, _OPTIONAL, shared=["split"])
    if "split" not in {*table.used, *named}:
        _find_split(table)
    rows = gather_bags(table, root, exclusion, account := Account("a table of paths"))
    if several or not (table.used.keys() & {"label", "caption"} or "label" in named):
        classes, labels = _one_hot(table, rows, several)
    else:
        classes, labels = label_matrix(label_sets(rows.values(), options.get("label_separator")))
    if options.get("label_separator") and "label" not in table.used:
        raise InputError(f"{path}: has no label column for --label-separator; name one with --columns label=...")
    require_group_chosen(table, rows, labels, columns)
    account.columns = table.used | ({"label": "+".join(classes)} if classes and "label" not in table.used else {})
    used = {*table.used.values(), *(() if "label" in table.used else classes)}
    account.ignored_columns = [header for header in table.others if header not in used]
    bags = [bag._replace(images=_images(rows[bag.name])) for bag in bags_of(rows, labels)]
    return with_masks_nearby(Catalog(str(root), classes, bags, labels, account=account))


def gather_bags(table: Table, root: Path, exclusion: Exclusion, account: Account) -> BagRows:
    """Each bag's rows, whose paths become those of the files below `root`."""
    for row in table:
        if not row.cells["path"]:
            raise InputError(f"{row.where}: the path is blank; fill it in or delete the row")
    paths = locate(table.path, root, (row.cells["path"] for row in table), account)
    left_out = {path for path in dict.fromkeys(paths.values()) if exclusion.leaves_out(path, account)}
    rows = defaultdict(list)
    for row in table:
        row.cells["path"] = path = paths[row.cells["path"]]
        if path not in left_out:
            rows[row.cells.get("bag") or path].append(row)
    if not rows:
        raise InputError(f"{table.path}: --exclude leaves out every image")
    return rows


def _find_split(table: Table) -> None:
    """Take a column of train and test for the split, whatever its header."""
    for header, first in table.other_cells(table[0]).items():
        if first.lower() in SPLIT_NAMES:
            cells = [table.other_cells(row)[header] for row in table]
            if len(parts := {SPLIT_NAMES.get(cell.lower()) for cell in cells if cell}) > 1 and None not in parts:
                if "split" in table.used:
                    both = f"{table.used['split']} and {header}"
                    raise InputError(f"{table.path}: {both} are both splits; choose with --columns split=...")
                table.used["split"] = header
                for row, cell in zip(table, cells, strict=True):
                    row.cells["split"] = cell


def _images(rows: list[Row]) -> tuple[Image, ...]:
    if len(rows) == 1 and rows[0].cells.keys().isdisjoint(("caption", "mask")):  # the usual case, and far quicker
        return (Image(rows[0].cells["path"]),)
    of_image: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        of_image[row.cells["path"]].append(row)

    def cells(path: str, role: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(cell for row in of_image[path] if (cell := row.cells.get(role))))

    return tuple(
        Image(path, cells(path, "caption"), masks=tuple(mask.replace("\\", "/") for mask in cells(path, "mask")))
        for path in sorted(of_image)
    )


def _one_hot(table: Table, rows: BagRows, named: list[str]) -> tuple[list[str], np.ndarray]:
    """Labels from a column of 0 and 1 for each class: the `named` columns, or all the unused ones if all are such."""
    by_squashed = {squashed(header): header for header in table.others}
    if absent := [name for name in named if squashed(name) not in by_squashed]:
        raise InputError(f"{table.path}: has no column {absent[0]}, only {', '.join(table.others)}")
    classes = sorted({by_squashed[squashed(name)] for name in named} or {*table.others} - {*table.used.values()})
    marks = np.full((len(rows), len(classes)), -2)
    for bag, its_rows in zip(marks, rows.values(), strict=True):
        for row in its_rows:
            cells = table.other_cells(row)
            for column, name in enumerate(classes):
                if (mark := _MARKS.get(cells[name].lower())) is not None:
                    bag[column] = max(bag[column], mark)
                elif cells[name] not in MISSING:
                    if named:
                        raise InputError(f"{row.where}: {name} is {cells[name]}, not 0 or 1")
                    return label_matrix([()] * len(rows))
    if not named:  # an empty column is no class
        filled = (marks > -2).any(axis=0)
        classes, marks = [*compress(classes, np.ravel(filled))], marks[:, filled]
    if not named and (len(classes) < 2 or not (marks == 1).any()):
        return label_matrix([()] * len(rows))
    # Absence is written 0, and then -1 is doubt; or -1; or only by a blank.
    absent_mark = next((mark for mark in (0, -1) if (marks == mark).any()), -2)
    labels = np.select([marks == 1, marks == absent_mark], [1, -1]).astype(np.int8)
    labels[(marks == -2).all(axis=1)] = 0
    return classes, labels
