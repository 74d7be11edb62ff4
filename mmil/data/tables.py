"""The one reader of users' tables, and the one writer of CSV."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice, repeat
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TextIO

import numpy as np

from mmil.data.folders import IMAGE_SUFFIXES
from mmil.data.headers import NONE, named_headers, squashed
from mmil.errors import InputError, some

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
INDEX = "0index"  # as a header: the first column, if it has none
_TITLE_ROWS = 20
_JOIN = "\0"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SPECIAL = re.compile(r"""^['=+\-@\t]|[,"\r\n\0]""")
_ROWS_AT_ONCE = 500
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_LISTED = re.compile(rf"(.+\.(?:{'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)}))(?:\s+(\S+))?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")

Headers = Mapping[str, Sequence[str]]  # each column's role, and the headers that it may have, best first
Lines = Iterator[tuple[int, list[str]]]


class Row(NamedTuple):
    """One row of a table."""

    where: str  # the file and line, for messages
    cells: dict[str, str]  # by role; a column that the table lacks is missing
    decimal_commas: bool = False  # whether some number in the table can only be read so
    rest: str = ""  # the other cells, joined by _JOIN: a string for each would fill the memory
    rest_places: Sequence[int] = ()


class Table(list[Row]):
    """A table's rows, with the header that was `used` for each role and the `others`, whose cells are in `rest`."""

    parsed: tuple[np.ndarray, np.ndarray] | None = None  # in place of `rest`, what `all_numbers` gives

    def __init__(self, path: Path, rows: Iterable[Row], used: dict[str, str], others: list[str]) -> None:
        super().__init__(rows)
        self.path, self.used, self.others = path, used, others

    def other_cells(self, row: Row) -> dict[str, str]:
        return dict(zip(self.others, row.rest.split(_JOIN), strict=False))


def read_text(path: Path) -> str:
    """A UTF-8 file's text. Any other file is refused."""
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
    shared: Collection[str] = (),
) -> Table:
    """The rows below the first line that names every required column.

    `option` is the value of --columns. A header that it names must be there, unless its role is `shared` with another
    table of the command. With `rest`, the other columns are data too, for `numbers`.
    `headless` gives the roles of the first columns in a table that may have no header.
    """
    return _table(path, _readings(path), option, required, optional or {}, headless, rest, shared)


def has_columns(path: Path, required: Headers) -> bool:
    """Whether `read_table` would find a header with these columns."""
    readings = _readings(path)
    with suppress(InputError):
        return bool(_find_header(path, readings, required, required, ()))
    return False


def table_of(path: Path, records: Sequence[Mapping[str, Any]], option: str | None, optional: Headers) -> Table:
    """The same for records that were read from JSON. Each has a `path`."""
    return _table(path, [partial(_records, records)], option, {"path": ("path",)}, optional, unit="image")


def _table(
    path: Path,
    readings: list[Callable[[], Lines]],
    option: str | None,
    required: Headers,
    optional: Headers,
    headless: Sequence[str] = (),
    rest: bool = False,
    shared: Collection[str] = (),
    unit: str = "line",
) -> Table:
    named = named_headers(option)
    columns = {
        role: [named.get(role) or named.get("path", "") * (role in ("name", "image")), *headers]
        for role, headers in {**required, **optional}.items()
        if role in required or named.get(role) != NONE
    }
    written, reading, skipped = _find_header(path, readings, required, columns, headless)
    header = [*map(_plain, written)]
    places = _places(header, columns)
    # A column with no header is the index that pandas writes.
    others = [i for i, name in enumerate(header) if name and i not in places.values()]
    for role in columns:
        if role in places and header[places[role]] and header.count(header[places[role]]) > 1:
            raise InputError(f"{path}: two columns are headed {header[places[role]]}; keep the one with the {role}")
        absent = named.get(role, NONE) != NONE and squashed(named[role]) not in map(squashed, header)
        if absent and role not in shared and (others or role not in places or role == "label"):
            raise InputError(f"{path}: has no column {named[role]}, only {some([*filter(None, header)], 12)}")
    table = Table(path, (), {role: written[place] for role, place in places.items()}, [written[i] for i in others])
    if rest and isinstance(reading, _Delimited) and reading.fill_at_once(table, skipped, header, places, others):
        return table
    used = [*places.values(), *(others if rest else ())]
    # A repeated header is told soonest by a cell whose values recur.
    used.sort(key=lambda place: place in (places.get("path"), places.get("name"), places.get("bag")))
    rows, width, where = [], len(header), f"{path}, {unit} "
    rest_of = itemgetter(*others) if len(others) > 1 else lambda cells: [cells[place] for place in others]
    for line, cells in islice(reading(), skipped, None):
        cells = [*map(str.strip, cells)]
        if len(cells) != width:
            cells += [""] * (width - len(cells))
            if any(cells[width:]):
                advice = "put quotes around text that has its delimiter"
                raise InputError(f"{path}, line {line}: more cells than the header has; {advice}")
        if used and (first := cells[used[0]]) and _plain(first) != header[used[0]]:
            is_data = True
        else:
            is_data = any(cells[place] for place in used) and any(_plain(cells[p]) != header[p] for p in used)
        if is_data:
            own = {role: _text(role, cells[place]) for role, place in places.items()}
            rows.append(Row(f"{where}{line}", own, False, _JOIN.join(rest_of(cells)), others))
    if not rows:
        raise InputError(f"{path}: the table has no rows")
    texts = (text for row in rows for text in (*row.cells.values(), row.rest * rest) if "," in text)
    commas = (cell for text in texts for cell in text.split(_JOIN))
    if any(re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?", cell) and not _THOUSANDS.fullmatch(cell) for cell in commas):
        rows = [row._replace(decimal_commas=True) for row in rows]
    table += rows
    return table


def _find_header(
    path: Path, readings: list[Callable[[], Lines]], required: Headers, columns: Headers, headless: Sequence[str]
) -> tuple[list[str], Callable[[], Lines], int]:
    """The header that names the most columns, the way of reading that has it, and how many rows precede the data."""
    found, widest = [], (0, 0, 0)
    for reading, lines in enumerate(readings):
        with suppress(InputError):  # quotes make no sense under a wrong delimiter
            for row, (_, cells) in enumerate(islice(lines(), _TITLE_ROWS)):
                header = [_plain(cell) for cell in cells]
                widest = max(widest, (sum(map(bool, header)), -row, reading))
                if (places := _places(header, columns)).keys() >= required.keys():
                    found.append((len(places), reading, row, [*map(str.strip, cells)]))
    if found:
        most, reading, row, header = max(found, key=lambda candidate: candidate[0])
        if path.suffix.lower() in WORKBOOKS and len({each[1] for each in found if each[0] == most}) > 1:
            raise InputError(f"{path}: several sheets have these columns; keep one")
        return header, readings[reading], row + 1
    width, row, reading = widest
    if headless and width > len(headless):
        return [*headless, *(f"#{i}" for i in range(len(headless), width))], readings[reading], -row
    wanted = " and ".join(" or ".join([*dict.fromkeys(filter(None, columns[role]))][:3]) for role in required)
    raise InputError(f"{path}: no header line with the columns {wanted}; add one, or name yours with --columns")


def _readings(path: Path) -> list[Callable[[], Lines]]:
    """The ways to read a file: a workbook's sheets, or a text under each delimiter."""
    if path.suffix.lower() not in WORKBOOKS:
        text = read_text(path)
        if path.suffix.lower() == ".jsonl":
            return [partial(_records, _json_lines(path, text))]
        if path.suffix.lower() in (".txt", ".lst") and _LISTED.fullmatch(text.strip().partition("\n")[0].strip()):
            return [partial(_listed, path, text)]
        content = text.encode()  # as bytes, the readings share it; each would copy a text at four bytes a letter
        return [_Delimited(path, content, delimiter) for delimiter in ",;\t|"]
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        merged = path.suffix.lower() != ".ods"  # calamine reads no merged cells there
        sheets = [_cells(book.get_sheet_by_name(name, load_merged_cells=merged)) for name in book.sheet_names]
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: not a workbook that can be read ({error})") from error
    return [partial(_sheet, sheet) for sheet in sheets]


@dataclass
class _Delimited:
    path: Path
    content: bytes
    delimiter: str

    def __call__(self) -> Lines:
        lines = map(bytes.decode, io.BytesIO(self.content))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            yield from ((reader.line_num, cells) for cells in reader)
        except csv.Error as error:
            raise InputError(f"{self.path}, line {reader.line_num}: {error}; check the quotes") from error

    def fill_at_once(
        self, table: Table, skipped: int, header: list[str], places: dict[str, int], others: list[int]
    ) -> bool:
        """If the `others` are plain numbers and no line needs care, let NumPy read them all, four times as fast.

        Neighbouring lines that differ only in those numbers become one row.
        """
        content, lines = self.content, self.content.count(b"\n") + (not self.content.endswith(b"\n")) - skipped
        if lines < 2 or not others or b'"' in content or (self.delimiter != "," and b"," in content):
            return False
        fields = [(str(place), float if place in others else object) for place in range(len(header))]
        try:
            read = np.loadtxt(
                io.BytesIO(content), fields, None, self.delimiter, skiprows=skipped, ndmin=1, encoding="utf-8"
            )
        except ValueError:
            return False
        values, headers = np.column_stack([read[str(place)] for place in others]), [header[place] for place in others]
        repeats_header = all(map(_NUMBER.fullmatch, headers)) and (values == np.array(headers, float)).all(axis=1).any()
        if repeats_header or len(read) != lines:  # NumPy drops blank lines, so messages would miscount
            return False
        starts = np.append(True, np.any([read[str(p)][1:] != read[str(p)][:-1] for p in places.values()], axis=0))
        cells = {role: read[str(place)][starts].tolist() for role, place in places.items()}
        texts = zip(*([_text(role, cell.strip()) for cell in cells[role]] for role in cells), strict=True)
        wheres = map(f"{self.path}, line ".__add__, map(str, (np.flatnonzero(starts) + skipped + 1).tolist()))
        table += map(Row, wheres, map(dict, map(zip, repeat(cells), texts)), strict=True)
        table.parsed = values, np.cumsum(starts) - 1
        return True


def _listed(path: Path, text: str) -> Lines:
    """A list with no header, as Caffe's: a path on each line, and perhaps a space and a label."""
    yield 0, ["path", "label"]
    for line, cells in enumerate(map(str.strip, text.splitlines()), 1):
        if cells and not (match := _LISTED.fullmatch(cells)):
            raise InputError(f"{path}, line {line}: not an image's path, with at most one label after a space")
        yield line, [*match.groups("")] if cells and match else []


def _json_lines(path: Path, text: str) -> list[dict[str, Any]]:
    records = []
    for line, record in enumerate(text.split("\n"), 1):
        try:
            records.append({**json.loads(record.strip() or "{}")})
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path}, line {line}: not a JSON object") from error
    return records


def _records(records: Sequence[Mapping[str, Any]]) -> Lines:
    def cell(value: Any) -> str:
        return "" if value is None else json.dumps(value) if isinstance(value, list | dict) else str(value)

    yield 0, (header := [*dict.fromkeys(key for record in records for key in record)])
    yield from ((line, [cell(record.get(key)) for key in header]) for line, record in enumerate(records, 1))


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
    """Each role's column. A header that the user gave to one role is not guessed to be another's."""
    known = {squashed(name): place for place, name in reversed([*enumerate(header)]) if squashed(name)}
    known |= {INDEX: 0} if header and not header[0] else {}
    places = {
        role: header.index(_plain(name)) if _plain(name) in header else known[squashed(name)]
        for role, (name, *_) in columns.items()
        if squashed(name) in known
    }
    for role, names in columns.items():
        taken = {place for other, place in places.items() if (role, other) != ("group", "bag") or not columns[other][0]}
        free = (known[name] for name in map(squashed, names) if name in known and known[name] not in taken)
        if role not in places and (place := next(free, None)) is not None:
            places[role] = place
    return places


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


def all_numbers(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The `numbers` of every line (lines, others), and the row that each belongs to."""
    return table.parsed or (np.array([*map(np.array, map(numbers, table))]), np.arange(len(table)))


def plain_name(name: str) -> str:
    """One spelling for a path that Windows, macOS or `find` wrote."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def write_table(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    rows = iter(rows)
    while lines := _lines(islice(rows, _ROWS_AT_ONCE)):
        file.write("".join(lines))


def table_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """The rows as a UTF-8 CSV file."""
    return "".join(_lines(rows)).encode()


def table_lines(rows: Iterable[Sequence[object]]) -> list[bytes]:
    """Each row's own line of CSV."""
    return [*map(str.encode, _lines(rows))]


def _lines(rows: Iterable[Sequence[object]]) -> list[str]:
    batch = [*map(tuple, rows)]
    width, *other_widths = {*map(len, batch)} or {0}
    texts = [cell for cell in {*chain.from_iterable(batch)} if cell is None or isinstance(cell, str)]
    if width > 1 and not other_widths and None not in texts and not any(map(_SPECIAL.search, texts)):  # type: ignore[arg-type]
        return [*map((",".join(["%s"] * width) + "\n").__mod__, batch)]  # twice as fast, where no cell needs care
    lines: list[str] = []
    escaped = ([_escape(cell) if isinstance(cell, str) else cell for cell in row] for row in batch)
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\n").writerows(escaped)
    return lines


def _escape(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _text(role: str, cell: str) -> str:
    """A cell without the apostrophe of `_escape`, and in one Unicode form unless it must match a file's name."""
    if cell.isalnum() and cell.isascii():
        return cell
    cell = cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
    return cell if role == "path" else unicodedata.normalize("NFC", cell)
