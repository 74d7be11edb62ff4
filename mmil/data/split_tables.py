"""The table that --split names: a name and a part on each row, or one of CLAM's split files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mmil.data.bag_rows import split_of
from mmil.data.headers import PATH, SPLIT
from mmil.data.tables import INDEX, Row, has_columns, number, plain_name, read_table
from mmil.errors import InputError

_OWN = re.compile(rb"name,split\n(?:\w[\w./-]*+,(?:train|test)\n)++")  # as mmil writes it, with plain names
_HEADERS = {"name": ("name", "bag", *PATH, "slide_id"), "split": SPLIT}
_PARTS = {part: (part,) for part in ("train", "val", "test")}
_CLAM = {part: _PARTS[part] for part in ("train", "test")}


def read_split(path: Path, columns: str | None = None) -> dict[str, str]:
    """Each listed bag's part (train, val, test or blank), by its `plain_name`."""
    if not columns and path.is_file() and _OWN.fullmatch(content := path.read_bytes()):
        cells = content.decode().replace("\n", ",").split(",")[2:-1]
        if 2 * len(parts := dict(zip(cells[::2], cells[1::2], strict=True))) == len(cells):  # five times as fast
            return parts
    rows = defaultdict(list)
    for row in _clam_rows(path) if _is_clam(path) else read_table(path, columns, _HEADERS):
        rows[plain_name(row.cells["name"])].append(row)
    return {name: split_of(name, its_rows) for name, its_rows in rows.items()}


def _is_clam(path: Path) -> bool:
    return has_columns(path, _CLAM) and not has_columns(path, _HEADERS)


def _clam_rows(path: Path) -> Iterator[Row]:
    """splits_0.csv lists the slides of each part in its column. splits_0_bool.csv has a row of flags for each slide."""
    table = read_table(path, None, _CLAM, _PARTS | {"name": (*_HEADERS["name"], INDEX)})
    flags = all(row.cells.get(part, "").lower() in ("true", "false", "") for row in table for part in _PARTS)
    if flags and "name" not in table.used:
        raise InputError(f"{path}: has flags for train and test, but no first column of names")
    for row in table:
        for part in _PARTS:
            if (cell := row.cells.get(part, "")) and cell.lower() != "false":
                yield Row(row.where, {"name": row.cells["name"] if flags else cell, "split": part})


def read_stands_for(path: Path, columns: str | None = None) -> dict[str, int]:
    """Of a sample's table: how many bags of the whole data set each of its bags stands for. Empty for other tables."""
    if path.read_bytes().startswith(b"name,split\n") or _is_clam(path):
        return {}
    table, counts = read_table(path, columns, _HEADERS, {"stands_for": ("stands_for",)}), {}
    for row in table if "stands_for" in table.used else ():
        if not 1 <= (value := number(row, "stands_for")) < 10**6:
            raise InputError(f"{row.where}: stands_for must be from 1 to 999999, not {value:g}")
        counts[plain_name(row.cells["name"])] = round(value)
    return counts
