"""The tables that label imported bags: one of slides, or STAMP's two of slides and of patients."""

import re
from collections import defaultdict
from pathlib import Path

from mmil.data.catalog import Skipped
from mmil.data.headers import GROUP, LABEL, SPLIT
from mmil.data.tables import Row, Table, plain_name, read_table
from mmil.errors import InputError, some
from mmil.messages import log

SUFFIX = re.compile(r"\.(h5|hdf5|npy|npz|pth?|csv|svs|tiff?|ndpi|mrxs|scn|czi|vsi|bif)$", re.IGNORECASE)
_NAME = ("slide_id", "filename", "wsi", "slide", "name", "bag", "bag_id", "file", "path", "id", "image_id", "0")


def read_labels(labels: Path, slides: Path | None, columns: str | None) -> Table:
    """A row for each bag's name. With `slides`, `labels` is by patient."""
    if slides is None:
        return read_table(labels, columns, {"name": _NAME, "label": LABEL}, {"split": SPLIT, "group": GROUP})
    patients = defaultdict(list)
    clinical = read_table(labels, columns, {"label": LABEL, "group": GROUP}, {"split": SPLIT})
    for row in clinical:
        patients[row.cells["group"]].append(row.cells)
    rows = read_table(slides, columns, {"name": _NAME, "group": GROUP})
    if without := sorted(patients.keys() - {row.cells["group"] for row in rows}):
        log.warning(f"{labels}: no slide for {some(without, 20)}")
    joined = (Row(row.where, row.cells | cells) for row in rows for cells in patients.get(row.cells["group"], [{}]))
    return Table(labels, joined, rows.used | clinical.used, [])


def rows_by_bag(table: Table, names: list[str], absent: list[str], skipped: list[Skipped]) -> dict[str, list[Row]]:
    """A row may give a bag's file name alone, where that is unique, and with any slide suffix.

    `absent` are bags whose files are known but not used. Rows for no known file are added to `skipped`.
    """
    known = defaultdict(list)
    for name in (*names, *absent):
        for alias in {name, name.rpartition("/")[2], SUFFIX.sub("", name)}:
            known[plain_name(alias)].append(name)
    found: dict[str, list[Row]] = {name: [] for name in names}
    lost = []
    for row in table:
        cell = plain_name(row.cells["name"])
        parts = SUFFIX.sub("", cell).split("/")
        spellings = (cell, *("/".join(parts[i:]) for i in range(len(parts))))
        matches = next((known[spelling] for spelling in spellings if spelling in known), [])
        if len(matches) > 1 and cell not in matches:
            raise InputError(f"{row.where}: {cell} could be {some(matches)}; give the whole path")
        if matches:
            found.get(cell if cell in matches else matches[0], []).append(row)
        else:
            lost.append(cell)
    if not any(found.values()):
        example = table[0].cells["name"]
        raise InputError(f"{table.path}: names none of the bags, which are like {names[0]}, not {example}")
    skipped += [Skipped(name, f"in {table.path.name}, but has no file", name) for name in dict.fromkeys(lost)]
    return found
