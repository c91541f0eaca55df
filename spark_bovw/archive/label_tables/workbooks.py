"""Excel's and LibreOffice's own files. A sheet is read as if it were saved as CSV."""

import csv
import io
from bisect import bisect_right
from contextlib import suppress

from spark_bovw.archive.label_tables.delimited import TITLE_ROWS, Rows, delimited_rows
from spark_bovw.archive.label_tables.sheets import Sheet, visible_sheets
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import InputError, NoSuchColumnError


def workbook_rows(data: bytes, options: IngestOptions) -> Rows:
    """Read the rows of the one visible sheet that holds a table of images."""
    sheets = [_SavedSheet(sheet) for sheet in visible_sheets(data) or [Sheet("")]]
    tables = [sheet for sheet in sheets if sheet.is_table(options)]
    if len(tables) > 1:
        raise InputError(
            f"the sheets {', '.join(each.name for each in tables)} each hold a table of images; "
            "join them, or hide all but one"
        )
    return (tables or sheets)[0].rows(options)


class _SavedSheet:
    """A sheet as CSV, without its empty rows, and without the columns that can have no header."""

    def __init__(self, sheet: Sheet) -> None:
        self.name = sheet.name
        numbers = sorted(sheet.rows)
        _fill_merged(sheet, numbers)
        columns = sorted({column for row in numbers[:TITLE_ROWS] for column in sheet.rows[row]})
        self._text = io.BytesIO()
        self._row_of_line = [0]
        for number in numbers:
            line = io.StringIO()
            csv.writer(line).writerow([sheet.rows[number].get(column, "") for column in columns])
            encoded = line.getvalue().encode(errors="replace")
            self._text.write(encoded)
            self._row_of_line += [number] * len(encoded.splitlines())

    def rows(self, options: IngestOptions) -> Rows:
        stream = io.BytesIO(self._text.getvalue())
        return delimited_rows(stream, options, self._row_of_line)

    def is_table(self, options: IngestOptions) -> bool:
        with suppress(NoSuchColumnError):
            rows = self.rows(options)
            return bool(next(rows) and next(rows, None))
        return False


def _fill_merged(sheet: Sheet, numbers: list[int]) -> None:
    """Cells that are merged down a column all get the value that they show."""
    for column, top, bottom in sheet.merges:
        text = sheet.rows.get(top, {}).get(column, "")
        for row in numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]:
            hidden = sheet.rows[row].setdefault(column, text)
            if hidden != text:
                raise InputError(
                    f"line {row}: in the sheet {sheet.name}, a merged cell shows {text!r} and "
                    f"hides {hidden!r}; unmerge it, and keep the one that is right"
                )
