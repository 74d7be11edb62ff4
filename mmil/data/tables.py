"""The one reader of users' tables, and the one writer of CSV."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from mmil.errors import InputError, some

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
ROLES = ("path", "label", "caption", "split", "group", "bag", "name", "image", "x0", "y0", "x1", "y1", "score", "tag")
_TITLE_ROWS = 20
_JOIN = "\0"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")

Headers = Mapping[str, Sequence[str]]  # each column's role, and the headers that it may have, best first
Lines = Iterator[tuple[int, list[str]]]


class Row(NamedTuple):
    where: str  # the file and line, for messages
    cells: dict[str, str]  # by role; a column that the table lacks is missing
    decimal_commas: bool = False  # whether some number in the table can only be read so
    rest: str = ""  # the other cells, if they were asked for, joined by _JOIN: a string for each would fill the memory
    rest_places: Sequence[int] = ()


def _named_headers(option: str | None) -> dict[str, str]:
    """The header that `--columns role=header,...` gives each role."""
    pairs = [[side.strip() for side in part.partition("=")[::2]] for part in option.split(",")] if option else []
    if not all(role in ROLES and header for role, header in pairs):
        raise InputError(f"--columns {option} is not like label=Species,path=Photo; the roles are {', '.join(ROLES)}")
    return dict(pairs)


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


def read_table(
    path: Path,
    option: str | None,
    required: Headers,
    optional: Headers | None = None,
    headless: Sequence[str] = (),
    rest: bool = False,
) -> list[Row]:
    """The rows below the first line that names every required column.

    `option` is the value of --columns. Other columns are passed over or, with `rest`, kept for `numbers`.
    `headless` gives the roles of the first columns in a table that may have no header.
    """
    named = _named_headers(option)
    named = {role: named.get(role) or named.get("path", "") * (role in ("name", "image")) for role in ROLES}
    columns = {role: [named.get(role, ""), *headers] for role, headers in {**required, **(optional or {})}.items()}
    header, lines = _find_header(path, required, columns, headless)
    places = _places(header, columns)
    for role in columns:
        if role in places and header.count(header[places[role]]) > 1:
            raise InputError(f"{path}: two columns are headed {header[places[role]]}; keep the one with the {role}")
        if named.get(role) and role not in places:
            raise InputError(f"{path}: has no column {named[role]}, only {some([*filter(None, header)], 12)}")
    # A column with no header is the index that pandas writes.
    others = [i for i, name in enumerate(header) if rest and name and i not in places.values()]
    used = [*places.values(), *others]
    rows = []
    for line, cells in lines:
        cells = [*map(str.strip, cells)] + [""] * (len(header) - len(cells))
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: more cells than the header has; put quotes around text that has its delimiter"
            )
        if any(map(cells.__getitem__, used)) and not all(_plain(cells[place]) == header[place] for place in used):
            own = {role: _text(role, cells[place]) for role, place in places.items()}
            rows.append(Row(f"{path}, line {line}", own, False, _JOIN.join(map(cells.__getitem__, others)), others))
    if not rows:
        raise InputError(f"{path}: the table has no rows")
    texts = (text for row in rows for text in (*row.cells.values(), row.rest) if "," in text)
    commas = (cell for text in texts for cell in text.split(_JOIN))
    if any(re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?", cell) and not _THOUSANDS.fullmatch(cell) for cell in commas):
        return [row._replace(decimal_commas=True) for row in rows]
    return rows


def _find_header(path: Path, required: Headers, columns: Headers, headless: Sequence[str]) -> tuple[list[str], Lines]:
    """Of the ways to read the file, and their first rows, the one that names the most columns; and what follows it."""
    found, widest = [], (0, 0, 0)
    readings = _readings(path)
    for reading, lines in enumerate(readings):
        with suppress(InputError):  # quotes make no sense under a wrong delimiter
            for row, (_, cells) in enumerate(islice(lines(), _TITLE_ROWS)):
                header = [_plain(cell) for cell in cells]
                widest = max(widest, (sum(map(bool, header)), -row, reading))
                if (places := _places(header, columns)).keys() >= required.keys():
                    found.append((len(places), reading, row, header))
    if found:
        most, reading, row, header = max(found, key=lambda candidate: candidate[0])
        if path.suffix.lower() in WORKBOOKS and len({each[1] for each in found if each[0] == most}) > 1:
            raise InputError(f"{path}: several sheets have these columns; keep one")
        return header, islice(readings[reading](), row + 1, None)
    width, row, reading = widest
    if headless and width > len(headless):
        return [*headless, *(f"#{i}" for i in range(len(headless), width))], islice(readings[reading](), -row, None)
    wanted = " and ".join(" or ".join([*dict.fromkeys(filter(None, columns[role]))][:3]) for role in required)
    raise InputError(f"{path}: no header line with the columns {wanted}; add one, or name yours with --columns")


def _readings(path: Path) -> list[Callable[[], Lines]]:
    """A workbook's sheets, or a text under each delimiter."""
    if path.suffix.lower() not in WORKBOOKS:
        text = read_text(path)
        return [partial(_delimited, path, text, delimiter) for delimiter in ",;\t|"]
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        merged = path.suffix.lower() != ".ods"  # calamine reads no merged cells there
        sheets = [_cells(book.get_sheet_by_name(name, load_merged_cells=merged)) for name in book.sheet_names]
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: not a workbook that can be read ({error})") from error
    return [partial(_sheet, sheet) for sheet in sheets]


def _delimited(path: Path, text: str, delimiter: str) -> Lines:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from ((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; check the quotes") from error


def _cells(sheet: Any) -> list[list[object]]:
    """A cell merged down several rows, such as one label for many images, counts in each of them."""
    rows: list[list[object]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _sheet(rows: Sequence[Sequence[object]]) -> Lines:
    for line, cells in enumerate(rows, 1):
        yield line, [str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in cells]


@lru_cache(maxsize=1024)
def _plain(header: str) -> str:
    return re.sub(r"^unnamed:_\d+$", "", re.sub(r"[\s_-]+", "_", header.strip().lower()))


def _places(header: Sequence[str], columns: Headers) -> dict[str, int]:
    return {
        role: header.index(name)
        for role, names in columns.items()
        if (name := next((name for name in map(_plain, names) if name and name in header), None))
    }


def number(row: Row, role: str, finite: bool = True) -> float:
    """A cell as a number. A decimal comma is taken, unless it might part thousands."""
    cell = row.cells.get(role, "")
    if _THOUSANDS.fullmatch(cell) and ("," in cell) != row.decimal_commas:
        raise InputError(
            f"{row.where}: {role} is {cell}, which has two readings; write it with no mark between thousands"
        )
    with suppress(ValueError):
        if math.isfinite(value := float(cell.replace(",", ".") or "nan")) or not finite:
            return value
    raise InputError(f"{row.where}: {role} is {cell or 'blank'}, not a number")


def numbers(row: Row) -> list[float]:
    """The cells of `rest`, which may be blank or infinite."""
    cells = row.rest.split(_JOIN)[: len(row.rest_places)]
    if not row.decimal_commas:
        try:
            return [*map(float, cells)]
        except ValueError:
            pass
    named = row._replace(
        cells={f"column {place + 1}": cell for place, cell in zip(row.rest_places, cells, strict=True)}
    )
    return [number(named, role, finite=False) for role in named.cells]


def plain_name(name: str) -> str:
    """One spelling for a path that Windows, macOS or `find` wrote."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def write_table(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    csv.writer(file, lineterminator="\n").writerows(
        [_escape(c) if isinstance(c, str) else c for c in row] for row in rows
    )


def table_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    write_table(text := io.StringIO(), rows)
    return text.getvalue().encode()


@lru_cache(maxsize=1024)  # a bag's name is on each of its rows
def _escape(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _text(role: str, cell: str) -> str:
    """A cell without the apostrophe of `_escape`, and in one Unicode form unless it must match a file's name."""
    cell = cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
    return cell if role == "path" else unicodedata.normalize("NFC", cell)
