"""Turn the rows of a table, gathered by bag, into bags with their labels, groups and split."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from math import log

import numpy as np

from mmil.data.catalog import SPLIT_NAMES, Bag, settle_validation
from mmil.data.folders import words_of
from mmil.data.headers import GROUP, named_headers, squashed
from mmil.data.labels import MISSING
from mmil.data.tables import Row, Table
from mmil.errors import InputError, some

BagRows = Mapping[str, list[Row]]  # by the bag's name

_MEASURES = {"width", "height", "w", "h", "x", "y", "size", "area", "xmin", "xmax", "ymin", "ymax", "bbox", "frame"}
_LEAST_REPEATED, _LEAST_PURE, _CHANCE = 0.2, 0.95, 0.01


def bags_of(rows: BagRows, labels: np.ndarray) -> list[Bag]:
    """The bags, as yet with no images."""
    if not any("split" in row.cells or "group" in row.cells for its_rows in rows.values() for row in its_rows):
        return [Bag(name, ()) for name in rows]
    splits = settle_validation([split_of(name, its_rows) for name, its_rows in rows.items()], labels)
    groups = ["" if (group := agreed(name, rows[name], "group")) in MISSING else group for name in rows]
    return [Bag(name, (), group, split) for name, group, split in zip(rows, groups, splits, strict=True)]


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
    """A bag's part: train, val, test or blank."""
    for row in rows:
        if cell := row.cells.get("split"):
            if cell.lower() not in SPLIT_NAMES:
                raise InputError(f"{row.where}: the split {cell} is not train, val or test")
            row.cells["split"] = SPLIT_NAMES[cell.lower()]
    return agreed(name, rows, "split")


def require_group_chosen(table: Table, rows: BagRows, labels: np.ndarray, columns: str | None) -> None:
    """Refuse a table with an unused column that has the shape of a group: values that repeat, each under one label."""
    chosen = table.used.get("group")
    if "group" in named_headers(columns) or squashed(chosen or "") == "group":
        return
    known = {*map(squashed, GROUP)}
    headers = [h for h in table.others if (squashed(h) in known if chosen else _MEASURES.isdisjoint(words_of(h)))]
    labelled = [(its, row.tobytes()) for its, row in zip(rows.values(), labels, strict=True) if its and row.any()]
    cells = [table.other_cells(its[0]) for its, _ in labelled] if headers else []
    suspects = []
    for header in headers:
        values = [each.get(header, "") for each in cells]
        within = chosen and _is_function(values, [its[0].cells.get("group") for its, _ in labelled])
        if not within and _shaped_like_group(values, [label for _, label in labelled]):
            suspects.append(header)
    if suspects:
        raise InputError(
            f"{table.path}: each value of the column {some(suspects)} repeats under one label, like a patient or a "
            f"site; give --columns group={suspects[0]} to keep such bags on one side of every split, or "
            f"group={chosen or 'none'}"
        )


def _is_function(values: Sequence[str], of_values: Sequence[Hashable]) -> bool:
    return len({*zip(values, of_values, strict=True)}) == len({*values})


def _shaped_like_group(values: Sequence[str], labels: Sequence[Hashable]) -> bool:
    under: dict[str, list[Hashable]] = defaultdict(list)
    for value, label in zip(values, labels, strict=True):
        if value not in MISSING:
            under[value].append(label)
    repeated = [each for each in under.values() if len(each) > 1]
    pure = [each for each in repeated if len({*each}) == 1]
    size = sum(map(len, repeated))
    if not size or size < _LEAST_REPEATED * len(values) or sum(map(len, pure)) < _LEAST_PURE * size:
        return False
    if len(under) <= len({label for each in under.values() for label in each}):
        return False  # the label by another name
    share = {label: times / len(labels) for label, times in Counter(labels).items()}
    by_chance = sum(log(sum(p ** len(each) for p in share.values()) or 1e-300) for each in pure[:1000])
    return by_chance < log(_CHANCE)
