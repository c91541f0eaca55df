"""The filled cells of a workbook's visible sheets, as the text that each shows.

Empty cells cost nothing, so a stray cell a million rows down is as cheap as any other.
"""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from typing import NamedTuple
from xml.etree import ElementTree

from spark_bovw.archive.label_tables.columns import NOT_TEXT
from spark_bovw.archive.label_tables.number_formats import shown
from spark_bovw.errors import InputError

_LARGEST_INFLATED = 1_000_000_000  # bytes
_MOST_CELLS = 20_000_000  # An .ods file can repeat a cell any number of times in a few bytes.
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=[\"'](\w+:\w+)")
_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)


class Merge(NamedTuple):
    """Cells that are merged down a column, from `top` to `bottom` inclusive."""

    column: int
    top: int
    bottom: int


@dataclass
class Sheet:
    name: str
    rows: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    """The filled cells, by row and then by column. Both count from 1."""
    merges: list[Merge] = field(default_factory=list)

    def put(self, row: int, column: int, text: str) -> None:
        if text.strip():
            self.rows[row][column] = text

    def fill(self, rows: range, columns: range, text: str) -> None:
        for row in rows:
            self.rows[row].update(dict.fromkeys(columns, text))


def visible_sheets(data: bytes) -> list[Sheet]:
    try:
        if data.startswith(_OLD_EXCEL):
            return list(_xls_sheets(data))
        files = zipfile.ZipFile(io.BytesIO(data))
        if sum(each.file_size for each in files.infolist()) > _LARGEST_INFLATED:
            raise InputError(
                f"a workbook may hold {_LARGEST_INFLATED:,} bytes once inflated; save it as CSV"
            )
        if "content.xml" in files.namelist():
            return list(_ods_sheets(files))
        with warnings.catch_warnings(action="ignore"):  # of features that saving would lose
            return list(_xlsx_sheets(data))
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # The libraries raise errors of every kind for a damaged file.
        raise InputError(
            f"it cannot be opened as a workbook ({error}); save it again as an ordinary .xlsx "
            "file, with no password"
        ) from error


def _text(value: object, number_format: str) -> str:
    if isinstance(value, date | time | timedelta):
        return f"{NOT_TEXT}{str(value).removesuffix(' 00:00:00')}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return shown(value, number_format)
    return str(value)


def _xlsx_sheets(data: bytes) -> Iterator[Sheet]:
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import range_boundaries
    from openpyxl.utils.escape import unescape

    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    reader.read()
    files = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    for cells in (each for each in reader.wb.worksheets if each.sheet_state == "visible"):
        sheet = Sheet(cells.title)
        cells.reset_dimensions()  # Else each row is padded to the width of the widest.
        for row in cells.iter_rows():
            for cell in row:
                if cell.value is not None and cell.data_type != "e":
                    text = unescape(_text(cell.value, cell.number_format))
                    sheet.put(cell.row, cell.column, text)
        # openpyxl reports merged cells only where it holds the whole workbook in memory.
        for merged in _MERGED.findall(reader.archive.read(files[cells.title])):
            left, top, _, bottom = range_boundaries(merged.decode())
            sheet.merges.append(Merge(left, top, bottom))
        yield sheet


def _xls_sheets(data: bytes) -> Iterator[Sheet]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    for cells in (each for each in book.sheets() if not each.visibility):
        sheet = Sheet(cells.name)
        for row in range(cells.nrows):
            for column, cell in enumerate(cells.row(row), 1):
                value = cell.value
                if cell.ctype == xlrd.XL_CELL_DATE:
                    value = xlrd.xldate_as_datetime(value, book.datemode)
                elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
                    value = bool(value)
                if value != "" and cell.ctype != xlrd.XL_CELL_ERROR:
                    style = book.format_map[book.xf_list[cell.xf_index].format_key]
                    sheet.put(row + 1, column, _text(value, style.format_str or "General"))
        sheet.merges = [Merge(left + 1, top + 1, end) for top, end, left, _ in cells.merged_cells]
        yield sheet


def _ods_sheets(files: zipfile.ZipFile) -> Iterator[Sheet]:
    """An .ods file stores the text that each cell shows, so no format need be applied."""
    hidden_styles = set()
    sheet = Sheet("")
    row = 1
    count = 0
    for _, element in ElementTree.iterparse(files.open("content.xml")):
        if element.tag == f"{_STYLE}style":
            if element.find(f"*[@{_TABLE}display='false']") is not None:
                hidden_styles.add(element.get(f"{_STYLE}name"))
        elif element.tag == f"{_TABLE}table-row":
            rows = range(row, row + int(element.get(f"{_TABLE}number-rows-repeated", 1)))
            for columns, text, height in _ods_cells(element):
                count += len(rows) * len(columns)
                if count > _MOST_CELLS:
                    raise InputError(
                        f"it has more than {_MOST_CELLS:,} filled cells; save it as CSV"
                    )
                sheet.fill(rows, columns, text)
                if height > 1:
                    sheet.merges.append(Merge(columns.start, row, row + height - 1))
            row = rows.stop
            element.clear()
        elif element.tag == f"{_TABLE}table":
            sheet.name = element.get(f"{_TABLE}name", "")
            if element.get(f"{_TABLE}style-name") not in hidden_styles:
                yield sheet
            sheet = Sheet("")
            row = 1


def _ods_cells(row: ElementTree.Element) -> Iterator[tuple[range, str, int]]:
    """Yield each filled cell's columns, its text, and the number of rows that it spans."""
    column = 1
    for cell in row:
        columns = range(column, column + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
        column = columns.stop
        text = _ods_value(cell)
        if text.strip():
            yield columns, text, int(cell.get(f"{_TABLE}number-rows-spanned", 1))


def _ods_value(cell: ElementTree.Element) -> str:
    kind = cell.get(f"{_OFFICE}value-type")
    if kind in ("date", "time"):
        return NOT_TEXT + cell.get(f"{_OFFICE}{kind}-value", "")
    if kind == "boolean":  # It shows in the user's language.
        return cell.get(f"{_OFFICE}boolean-value", "").upper()
    if any(key.endswith("value-type") and value == "error" for key, value in cell.items()):
        return ""
    text = "\n".join(map(_ods_text, cell.iterfind(f"{_TEXT}p")))
    number = cell.get(f"{_OFFICE}value")
    if kind == "float" and number and (not text or re.fullmatch(r"#+|[-\d.,]+E[+-]\d+", text)):
        return shown(float(number), "General")
    return text or cell.get(f"{_OFFICE}string-value", "")


def _ods_text(element: ElementTree.Element) -> str:
    if element.tag == f"{_TEXT}s":
        return " " * min(int(element.get(f"{_TEXT}c", 1)), 1000)
    if element.tag in (f"{_TEXT}tab", f"{_TEXT}line-break"):
        return "\t" if element.tag.endswith("tab") else "\n"
    return (element.text or "") + "".join(_ods_text(each) + (each.tail or "") for each in element)
