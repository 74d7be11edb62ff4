"""The label cells of a table, however they were written."""

import ast
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from mmil.data.tables import Row
from mmil.errors import InputError

_MISSING = {"NA", "N/A", "#N/A", "nan", "NaN", "NULL", "<NA>"}  # as R, Excel, pandas and databases write a blank


def label_sets(bags: Iterable[list[Row]]) -> list[set[str]]:
    """Each bag's labels: one a row, or several in a cell, joined by ; or | or a comma, or as a Python list."""
    bags = list(bags)
    where = {row.cells.get("label", ""): row.where for rows in bags for row in rows}
    parsed = {cell: _listed(cell) for cell in where}
    names = {name for each in parsed.values() for name in each}
    pieces = [piece.strip() for name in names for piece in name.split(",")]
    if len(pieces) > len(set(pieces)):  # where no piece recurs, a comma is part of a name, as in "tench, Tinca tinca"
        parsed = {cell: [piece.strip() for name in each for piece in name.split(",")] for cell, each in parsed.items()}
    if all(re.fullmatch(r"-?\d+[.,]0+(e\+00)?", name) for name in names):  # whole numbers, from pandas or NumPy
        parsed = {cell: [re.split("[.,]", name)[0] for name in _listed(cell)] for cell in parsed}
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for cell, each in parsed.items():
        for name in each:
            spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].setdefault(name, where[cell])
    for same in spellings.values():
        if len(same) > 1 and len(next(iter(same))) > 1:
            raise InputError(f"{[*same.values()][1]}: the labels {' and '.join(same)} look like one; use one spelling")
    return [{name for row in rows for name in parsed[row.cells.get("label", "")] if name} for rows in bags]


def _listed(cell: str) -> list[str]:
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, SyntaxError, RecursionError):
            return [str(name).strip() for name in ast.literal_eval(cell)]
    return [name for part in re.split("[;|]", cell) if (name := part.strip()) and name not in _MISSING]
