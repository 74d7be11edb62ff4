"""The table of corrections that a report's page downloads, and the labels that it gives a catalog.

    name,image,digest,action,label,x0,y0,x1,y1

A bag's rows without corners are together its whole label. A row with corners is about one box, and changes no label.
Rows go by digest, so files may be renamed or moved; a row with no digest goes by name.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmil.data.box_tables import box_of
from mmil.data.catalog import Bag, Catalog, Image
from mmil.data.headers import CORNERS, LABEL, PATH
from mmil.data.labels import MISSING, spelling
from mmil.data.tables import Row, plain_name, read_table
from mmil.errors import InputError

NO_CLASS = "(none)"  # the label of a bag that holds no class, where there is no negative label
EDITS = ("changed", "added")  # the values of `Bag.corrected` where the label is not that of the user's own files
_OF_LABELS, _OF_BOXES = ("confirmed", "changed"), ("accepted", "rejected", "redrawn")
_OWN_COLUMNS = {"digest": ("digest",), "action": ("action",)}


class Correction(NamedTuple):
    """One row of the table."""

    name: str
    image: str
    digest: str
    action: str
    label: str
    box: tuple[int, int, int, int] | None = None


def is_corrections(path: Path) -> bool:
    """Whether a file is this table, and not another kind that holds boxes."""
    with suppress(InputError):
        return bool(read_table(path, None, _OWN_COLUMNS))
    return False


def read_corrections(path: Path) -> tuple[Correction, ...]:
    """A table that is made by hand needs only names and labels. Its rows with a blank label are passed over."""
    optional = {"image": ("image",), "name": ("name", *PATH), **_OWN_COLUMNS, **CORNERS}
    try:
        table = read_table(path, None, {"label": LABEL}, optional)
    except InputError as error:  # --columns is about the user's own tables
        raise InputError(str(error).removesuffix(", or name yours with --columns")) from error
    rows = tuple(dict.fromkeys(filter(None, map(_correction, table))))
    if not rows:
        raise InputError(f"{path}: no row has a label; fill in the column {table.used['label']}")
    return rows


def _correction(row: Row) -> Correction | None:
    cells = defaultdict(str, {role: cell for role, cell in row.cells.items() if cell not in MISSING})
    action, has_box = cells["action"].lower(), any(cells[corner] for corner in CORNERS)
    if not (action or cells["label"] or has_box):
        return None
    if not (cells["digest"] or cells["name"] or cells["image"]):
        raise InputError(f"{row.where}: names no image; give it a name or a digest")
    if action not in ("", *(allowed := _OF_BOXES if has_box else _OF_LABELS)):
        kind = "with" if has_box else "without"
        raise InputError(f"{row.where}: the action of a row {kind} a box is one of {', '.join(allowed)}, not {action}")
    if has_box and not cells["label"]:
        raise InputError(f"{row.where}: the box has no label; name its class")
    names = plain_name(cells["name"]), plain_name(cells["image"])
    found = Correction(*names, cells["digest"].lower(), action or allowed[-1], cells["label"])
    if not has_box:
        return found
    x0, y0, x1, y1 = map(round, box_of(row))
    return found._replace(box=(x0, y0, x1, y1))


class Matcher:
    """Finds the rows that are about a bag or an image."""

    def __init__(self, rows: Iterable[Correction]) -> None:
        self._by_digest = defaultdict[str, list[Correction]](list)
        self._by_name = defaultdict[str, list[Correction]](list)
        for row in rows:
            (self._by_digest[row.digest] if row.digest else self._by_name[row.image or row.name]).append(row)

    def of_bag(self, bag: Bag) -> list[Correction]:
        """Copies of a file share their rows, unless they have some of their own."""
        return self._find(bag.digests(), {bag.name, *(image.path for image in bag.images)})

    def of_image(self, image: Image) -> list[Correction]:
        return self._find({image.digest}, {image.path})

    def _find(self, digests: set[str], names: set[str]) -> list[Correction]:
        names = {*map(plain_name, names)}
        same = [row for digest in sorted(digests) for row in self._by_digest.get(digest, ())]
        own = [row for row in same if (row.image or row.name) in names]
        return own + [row for name in sorted(names) for row in self._by_name.get(name, ())] or same


def class_named(label: str, classes: Sequence[str]) -> str:
    """The class that a label means, though a spreadsheet or a person spelt it otherwise; else the label itself."""
    return label if label in classes else next((name for name in classes if spelling(name) == spelling(label)), label)


def with_corrected_labels(catalog: Catalog, corrections: Sequence[Correction]) -> Catalog:
    """The catalog, whose bags must have their digests, with the table's labels. New classes come last."""
    rows = [row for row in corrections if not row.box]
    if not rows:
        return catalog
    known = [*catalog.classes, *filter(None, [catalog.negative_label]), NO_CLASS]
    first_new, meant = len(known), dict[str, set[str]]()
    for cell in sorted({row.label for row in rows}):
        meant[cell] = set()
        for piece in filter(None, [cell] if cell in known else map(str.strip, cell.split(";"))):
            meant[cell].add(name := class_named(piece, known))
            known += [name] * (name not in known)
    classes, was_labelled = catalog.classes + known[first_new:], catalog.labelled
    labels = np.column_stack([catalog.labels, *[-was_labelled.astype(np.int8)] * len(known[first_new:])])
    bags, matcher = list(catalog.bags), Matcher(rows)
    for index, bag in enumerate(bags):
        if found := matcher.of_bag(bag):
            held, before = set().union(*(meant[row.label] for row in found)), labels[index].copy()
            absent = np.where(before == 0, -int(not was_labelled[index]), -1)  # a class to be ignored stays so
            labels[index] = np.where([name in held for name in classes], 1, absent) * bool(held)
            if not np.array_equal(labels[index], before):
                bags[index] = bag._replace(corrected="changed" if was_labelled[index] else "added")
            elif bag.corrected not in EDITS:
                bags[index] = bag._replace(corrected="confirmed")
    return replace(catalog, classes=classes, bags=bags, labels=labels)
