"""Excel's and LibreOffice's own files. A sheet is read as if it were saved as CSV."""

import csv
import io
import re
import zipfile
from contextlib import suppress
from datetime import date, time, timedelta

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from spark_bovw.archive.label_tables.columns import NOT_TEXT
from spark_bovw.archive.label_tables.delimited import Rows, delimited_rows
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import InputError, NoSuchColumnError


def workbook_rows(data: bytes, options: IngestOptions) -> Rows:
    """Read the rows of the one visible sheet that holds a table of images."""
    ods = _ods_content(data)  # calamine cannot report an .ods file's merged cells.
    if re.search(rb'number-rows-spanned="(?!1")', ods):
        raise InputError("it has cells that are merged down a column; save it as .xlsx")
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {name: _as_csv(book, name, may_merge=not ods) for name in names}
    except CalamineError as error:
        raise InputError(
            f"it cannot be opened as a workbook ({error}); save it again, with no password"
        ) from error
    tables = [name for name, text in sheets.items() if _is_table(text, options)]
    if len(tables) > 1:
        raise InputError(
            f"the sheets {', '.join(tables)} each hold a table of images; join them, or hide all "
            "but one"
        )
    return delimited_rows(io.BytesIO(sheets.get((tables or names or [""])[0], b"")), options)


def _ods_content(data: bytes) -> bytes:
    """The XML of an .ods file's cells. It is empty for Excel's files."""
    with suppress(zipfile.BadZipFile, KeyError):
        return zipfile.ZipFile(io.BytesIO(data)).read("content.xml")
    return b""


def _is_table(text: bytes, options: IngestOptions) -> bool:
    with suppress(NoSuchColumnError):
        rows = delimited_rows(io.BytesIO(text), options)
        return bool(next(rows) and next(rows, None))
    return False


def _as_csv(book: CalamineWorkbook, name: str, *, may_merge: bool) -> bytes:
    """Cells that are merged down a column all get the value that they show."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=may_merge)
    rows = [[*map(_text, row)] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if may_merge else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _text(value: object) -> str:
    if isinstance(value, date | time | timedelta):
        return f"{NOT_TEXT}{value}"
    if isinstance(value, bool):
        return str(value).upper()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
