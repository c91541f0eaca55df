"""A workbook's cells are read as they show, and its empty cells cost nothing."""

import tracemalloc

import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text

from spark_bovw.archive.label_tables.number_formats import shown
from tests.support.archives import labels, tree
from tests.support.commands import cli

NAMED = '"IMG_"0000".png"'
READ = {"IMG_0001.png": ("007", None), "IMG_0012.png": ("007", None)}


@pytest.fixture
def folder(tmp_path):
    return tree(tmp_path, "IMG_00{01,12}.png")


def xlsx():
    """Paths and labels are numbers with a format, and the label is merged down."""
    book = openpyxl.Workbook()
    for row in [("path", "label"), (1, 7), (12,)]:
        book.active.append(row)
    for cell, number_format in {"A2": NAMED, "A3": NAMED, "B2": "000"}.items():
        book.active[cell].number_format = number_format
    book.active.merge_cells("B2:B3")
    return book


def ods_row(*cells, **options):
    row = table.TableRow(**options)
    for cell in cells:
        row.addElement(cell)
    return row


def ods_cell(shows, **options):
    cell = table.TableCell(**options)
    cell.addElement(text.P(text=shows))
    return cell


@pytest.mark.parametrize(
    ("number", "number_format", "expected"),
    [
        (7, "000", "007"),
        (1234, "000", "1234"),
        (7, "General", "7"),
        (7.0, "@", "7"),
        (0.1 + 0.2, "General", "0.3"),
        (1.1, "0.00", "1.10"),
        (2.5, "0", "3"),
        (1.5, "0.0#", "1.5"),
        (0.5, "#.00", ".50"),
        (0.25, "0%", "25%"),
        (1234567, "#,##0", "1,234,567"),
        (12000, '0,"k"', "12k"),
        (1234, r"00\-000", "01-234"),
        (3, '"grade "General', "grade 3"),
        (3, r"[Red]\P00_)", "P03"),
        (5, "[$€-407] 0", "€ 5"),
        (-7, "000", "-007"),
        (-7, "0;(0)", "(7)"),
        (0, '0;-0;"none"0', "none0"),
        (20240101123456, "0.00E+00", "20240101123456"),
        (1.5, "# ?/?", "1.5"),
    ],
)
def test_a_number_shows_as_its_format_says(number, number_format, expected):
    assert shown(number, number_format) == expected


def test_xlsx_is_read_as_it_shows(folder):
    xlsx().save(folder / "t.xlsx")
    assert labels(folder / "t.xlsx") == READ


def test_xls_is_read_as_it_shows(folder):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Trees")
    sheet.write(0, 0, "path")
    sheet.write(0, 1, "label")
    for row, number in enumerate((1, 12), 1):
        sheet.write(row, 0, number, xlwt.easyxf(num_format_str=NAMED))
    sheet.write_merge(1, 2, 1, 1, 7, xlwt.easyxf(num_format_str="000"))
    sheet.write(65535, 255, "stray")
    book.save(folder / "t.xls")
    assert labels(folder / "t.xls") == READ


def test_ods_is_read_as_it_shows(folder):
    sheet = table.Table(name="Trees")
    label = ods_cell("007", valuetype="float", value=7, numberrowsspanned=2)
    sheet.addElement(ods_row(ods_cell("path"), ods_cell("label")))
    sheet.addElement(ods_row(ods_cell("IMG_0001.png", valuetype="float", value=1), label))
    sheet.addElement(ods_row(ods_cell("IMG_0012.png"), table.CoveredTableCell()))
    sheet.addElement(ods_row(table.TableCell(), numberrowsrepeated=1_048_572))
    sheet.addElement(ods_row(table.TableCell(numbercolumnsrepeated=16_383), ods_cell("stray")))
    book = opendocument.OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet)
    book.save(folder / "t.ods")
    assert labels(folder / "t.ods") == READ


def test_a_stray_cell_far_away_takes_no_memory(folder):
    book = xlsx()
    book.active["XFD50000"] = "stray"
    book.save(folder / "t.xlsx")
    tracemalloc.start()
    try:
        outcome = cli("inspect", images=folder / "t.xlsx")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "2 in 1 class: 007 2" in outcome.stdout
    assert peak < 50_000_000


def test_a_stray_label_is_refused_by_its_row(folder):
    book = xlsx()
    book.active["B5000"] = "stray"
    book.save(folder / "t.xlsx")
    outcome = cli("inspect", images=folder / "t.xlsx", expect=2)
    assert "line 5000: the path is empty" in " ".join(outcome.stderr.split())
