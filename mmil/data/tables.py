"""The one reader of users' tables, and the one writer of CSV."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from mmil.errors import InputError

_TITLE_ROWS = 20
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")

Columns = Mapping[str, Sequence[str]]  # each column's role, and the headers that it may have, best first


class Row(NamedTuple):
    where: str  # the file and line, for messages
    cells: dict[str, str]  # by role; a column that the table lacks is missing


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"{path}: no such file") from error
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 (in a spreadsheet, as CSV UTF-8)")
    return text


def read_table(path: Path, required: Columns, optional: Columns | None = None) -> list[Row]:
    """The rows below the first line that names every required column. Other columns are passed over."""
    text = read_text(path)
    columns = {**required, **(optional or {})}
    delimiter, header_row, header = _find_header(path, text, required, columns)
    places = _places(header, columns)
    for role, place in places.items():
        if header.count(header[place]) > 1:
            raise InputError(f"{path}: two columns are headed {header[place]}; keep the one that holds the {role}")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    try:
        for cells in islice(reader, header_row + 1, None):
            where = f"{path}, line {reader.line_num}"
            cells = [cell.strip() for cell in cells] + [""] * (len(header) - len(cells))
            if any(cells[len(header) :]):
                raise InputError(f"{where}: more cells than the header has; put quotes around text with {delimiter!r}")
            if any(cells[place] for place in places.values()) and _plain_header(cells) != header:
                rows.append(Row(where, {role: _unescape(cells[place]) for role, place in places.items()}))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; check the quotes") from error
    if not rows:
        raise InputError(f"{path}: the table has no rows")
    return rows


def _find_header(path: Path, text: str, required: Columns, columns: Columns) -> tuple[str, int, list[str]]:
    """The delimiter and row that name the most columns."""
    found = []
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter, skipinitialspace=True)
        for row, cells in enumerate(islice(reader, _TITLE_ROWS)):
            header = _plain_header(cells)
            places = _places(header, columns)
            if places.keys() >= required.keys():
                found.append((len(places), delimiter, row, header))
    if not found:
        wanted = " and ".join(" or ".join(names[:3]) for names in required.values())
        raise InputError(f"{path}: no header line with the columns {wanted}; add one")
    return max(found, key=lambda candidate: candidate[0])[1:]


def _plain_header(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]


def _places(header: Sequence[str], columns: Columns) -> dict[str, int]:
    return {
        role: header.index(name)
        for role, names in columns.items()
        if (name := next((name for name in _plain_header(names) if name in header), None))
    }


def number(row: Row, role: str) -> float:
    """A cell as a finite number. A decimal comma is taken, unless it might part thousands."""
    cell = row.cells[role]
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell):
        raise InputError(f"{row.where}: {role} is {cell}, which has two readings; write it with a point or no comma")
    with suppress(ValueError):
        if math.isfinite(value := float(cell.replace(",", "."))):
            return value
    raise InputError(f"{row.where}: {role} is {cell or 'blank'}, not a number")


def plain_name(name: str) -> str:
    """One spelling for a path that Windows, macOS or `find` wrote."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def write_table(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    csv.writer(file, lineterminator="\n").writerows([_escape(cell) for cell in row] for row in rows)


def _escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
