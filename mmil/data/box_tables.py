"""Tables of boxes that users bring."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from mmil.data.catalog import Catalog
from mmil.data.headers import CORNERS, PATH
from mmil.data.tables import Row, number, plain_name, read_table
from mmil.errors import InputError, some
from mmil.messages import count, log


def box_of(row: Row) -> list[float]:
    x0, y0, x1, y1 = box = [number(row, corner) for corner in CORNERS]
    if x0 >= x1 or y0 >= y1 or min(x1, y1) <= 0 or max(map(abs, box)) > 2**30:
        raise InputError(f"{row.where}: the box is empty or outside any image; x0 and y0 must be below x1 and y1")
    return box


def rows_by_image(table: Path, rows: list[Row], catalog: Catalog) -> dict[str, list[Row]]:
    """Rows name an image by its path or, where that is unique, by its file name with or without the suffix."""
    paths = catalog.paths
    short = defaultdict(set)
    for path in paths:
        for alias in (Path(path).name, Path(path).stem, f"{catalog.root}/{path}"):
            short[plain_name(alias)].add(path)
    known = short | {plain_name(path): {path} for path in paths}
    found, absent = defaultdict(list), set()
    for row in rows:
        matches = sorted(known.get(plain_name(row.cells["image"]), ()))
        if len(matches) > 1:
            raise InputError(f"{row.where}: {row.cells['image']} could be {some(matches)}; give the whole path")
        if matches:
            found[matches[0]].append(row)
        else:
            absent.add(row.cells["image"])
    if not found:
        raise InputError(f"{table}: names none of the images, whose paths are like {paths[0]}, not {min(absent)}")
    if absent:
        log.warning(f"{table}: {count(len(absent), 'name')} not among the images ({some(sorted(absent))})")
    return found


def read_boxes(table: Path, catalog: Catalog, columns: str | None = None) -> dict[str, np.ndarray]:
    """Each image's boxes, by its path: the best first if there are scores, else in the table's order."""
    rows = read_table(table, columns, {"image": ("image", *PATH), **CORNERS}, {"score": ("score", "confidence")})
    if max(max(box_of(row)) for row in rows) <= 1:
        raise InputError(f"{table}: no coordinate is above 1; give pixels, not fractions of the image")
    boxes = {}
    for path, its_rows in rows_by_image(table, rows, catalog).items():
        its_rows.sort(key=lambda row: -number(row, "score") if row.cells.get("score") else 0)
        boxes[path] = np.round([box_of(row) for row in its_rows]).astype(np.int32)
    return boxes
