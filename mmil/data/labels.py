"""The label cells of a table, however they were written."""

import ast
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn

from mmil.data.options import Separator
from mmil.data.tables import Row
from mmil.errors import InputError

MISSING = {"", "NA", "N/A", "#N/A", "nan", "NaN", "NULL", "<NA>"}  # as R, Excel, pandas and databases write a blank
_WHOLE = re.compile(r"(-?\d+)([.,]0+(e\+00)?)?")  # as pandas and NumPy write whole numbers
_FRACTION = re.compile(r"[+-]?\d*[.,]\d*[1-9]\d*(e[+-]?\d+)?")
_MOST_GRADES = 20

Parsed = dict[str, list[str]]  # the labels in each distinct cell


def label_sets(bags: Iterable[list[Row]], separator: Separator | None = None) -> list[set[str]]:
    """Each bag's labels: one a row, or several in a cell, as a list, or parted by ; or | or commas or spaces."""
    bags = list(bags)
    where = {row.cells.get("label", ""): row.where for rows in bags for row in rows}
    listed = {
        cell: found for cell in where if separator != "none" and (found := _listed(cell, where[cell])) is not None
    }
    parsed = {cell: [cell] for cell in where if cell not in listed and cell not in MISSING}
    if separator is None:
        parsed = _parted_by_evidence(parsed, where)
    elif separator != "none":
        parsed = _parted(parsed, r"\s" if separator == "space" else re.escape(separator))
    parsed |= listed
    names = {name for each in parsed.values() for name in each}
    if all(map(_WHOLE.fullmatch, names)):
        parsed = {cell: [re.split("[.,]", name)[0] for name in each] for cell, each in parsed.items()}
        if parsed and all(len(each) > 1 and {*each} <= {"0", "1"} for each in parsed.values()):
            _refuse(where, next(iter(parsed)), "looks like a mark for each class, which needs a column for each")
    elif separator is None and len(names) > _MOST_GRADES and 2 * sum(map(is_fraction, names)) > len(names):
        _refuse(where, next(filter(is_fraction, where), next(iter(parsed))), "looks like a measurement, not a class")
    _require_one_spelling(parsed, where)
    return [{name for row in rows for name in parsed.get(row.cells.get("label", ""), ())} for rows in bags]


def is_fraction(cell: str) -> bool:
    return bool(_FRACTION.fullmatch(cell))


def _refuse(where: dict[str, str], cell: str, doubt: str, separator: str = "") -> NoReturn:
    advice = f", or --label-separator {separator} to part it" if separator else ""
    raise InputError(
        f"{where[cell]}: the label {cell!r:.120} {doubt}; give --label-separator none to keep it whole{advice}"
    )


def _parted(parsed: Parsed, pattern: str) -> Parsed:
    return {
        cell: [name for whole in each for piece in re.split(pattern, whole) if (name := piece.strip()) not in MISSING]
        for cell, each in parsed.items()
    }


def _parted_by_evidence(parsed: Parsed, where: dict[str, str]) -> Parsed:
    parsed = _parted(parsed, "[;|]")
    paths = [each for each in parsed.values() if each]
    if len(paths) > 1 and min(map(len, paths)) > 1 and len({each[-1] for each in paths}) == len(paths):
        ranks = Counter(name for each in paths for name in each[:-1])
        if max(ranks.values()) > 1 and not any(each[-1] in ranks for each in paths):
            cell = next(iter(parsed))
            _refuse(where, cell, "may be one class with its ranks, or several", "'|'" if "|" in cell else "';'")
    signed = _parted(parsed, r"(?<=[^\W\d]) *[+/&] *(?=\w)")  # names hold these too, so each piece must stand alone
    if {name for each in signed.values() for name in each} <= {name for each in parsed.values() for name in each}:
        parsed = signed
    for pattern, option in ((",", "','"), (r"\s", "space")):
        wholes = {name: [name] for each in parsed.values() for name in each}
        if all(_WHOLE.fullmatch(name) or re.fullmatch(r"-?\d+,\d{3,}", name) for name in wholes):  # decimal commas
            break
        several = _are_several(_parted(wholes, pattern), option == "space")
        if several is None:
            cell = next(cell for cell, each in parsed.items() if any(re.search(pattern, name) for name in each))
            _refuse(where, cell, "may be one class or several", option)
        parsed = _parted(parsed, pattern) if several else parsed
    return parsed


def _are_several(pieces: Parsed, spaces: bool) -> bool | None:
    """Whether the names with several pieces are several labels, as "rust scab" is and "Fox, red" is not; else None."""
    compound = [each for each in pieces.values() if len(each) > 1]
    uses = Counter(piece for each in compound for piece in {*each})
    alone = uses.keys() & {each[0] for each in pieces.values() if len(each) == 1}
    if not compound or len(alone) == len(uses) or (spaces and all(map(str.isdecimal, uses))):
        return bool(compound)
    moving = {each[0] for each in compound} & {piece for each in compound for piece in each[1:]}
    if spaces:  # which most names hold anyway
        combined = len(compound) > len(uses) and (moving or len({*map(len, compound)}) > 1)
        return None if combined or (len(compound) > 1 and 3 * len(alone) >= 2 * len(uses)) else False
    if not alone and max(uses.values()) == 1:
        return False
    return True if 2 * len(alone | moving) >= len(uses) else None


def _listed(cell: str, where: str) -> list[str] | None:
    """The labels in a cell of JSON or Python, such as Label Studio writes. None for any other cell."""
    if cell[:1] + cell[-1:] not in ("[]", "{}", "()"):
        return None
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            value = parse(cell.replace("' '", "', '"))  # NumPy writes no commas
            if isinstance(value, list | tuple | set | dict):
                try:
                    return _names_in(value)
                except LookupError:
                    _refuse({cell: where}, cell, "is JSON that names no class")
    if cell[0] != "(" and re.search("['\":]", cell):
        _refuse({cell: where}, cell, "is not a list that can be read")
    pieces = re.split("[,;]" if re.search(r"[^\d\s.]", cell[1:-1]) else r"\s+", cell[1:-1])
    return None if cell[0] == "(" else [*filter(None, map(str.strip, pieces))]


def _names_in(value: Any) -> list[str]:
    if isinstance(value, list | tuple | set):
        return [name for each in value for name in _names_in(each)]
    if not isinstance(value, dict):
        if isinstance(value, float) and not value.is_integer():
            raise LookupError
        return [name] if value is not None and (name := str(value).strip()) else []
    keys = [key for key in value if re.fullmatch(r"choices|\w*labels?|class(es)?|category|value", str(key))]
    return _names_in(value[keys[0]]) if value else []


def spelling(name: str) -> str:
    """What the ways to write one label have in common. Single letters keep their case."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
    key = f"#{int(match[1])}" if (match := _WHOLE.fullmatch(name)) and len(name) < 30 else plain
    return key if len(key) > 1 else name


def _require_one_spelling(parsed: Parsed, where: dict[str, str]) -> None:
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for cell, each in parsed.items():
        for name in each:
            spellings[spelling(name)].setdefault(name, where[cell])
    for same in spellings.values():
        if len(same) > 1:
            raise InputError(f"{[*same.values()][1]}: the labels {' and '.join(same)} look like one; use one spelling")
