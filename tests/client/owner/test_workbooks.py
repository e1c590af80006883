import hashlib
import struct
import tracemalloc
from datetime import date
from decimal import Decimal
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt

import crypte
from crypte.owner.options import ReadOptions
from crypte.owner.readers.books import ods, xls, xlsb, xlsx
from crypte.owner.readers.books.sheets import adds_up
from crypte.owner.readers.sources import TableReader, column_names
from tests.client.owner.reading import faults, read

PAY = {"pay": {"bounds": [0, 1000], "step": "0.01", "missing": []}}


def cells_of(path, name="pay", **options):
    table = TableReader(path, ReadOptions(**options))
    return [cell for batch in table.batches({name: [name]}) for cell in batch.cells[name]], table


def zipped(path, parts):
    with ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return path


# Each writer saves a hidden sheet `old` and the sheet `now`. That has a hidden first column, a
# hidden third row, the shares 80% and 12.5%, A2:A3 merged, and their sum in the fourth row.
def write_xlsx(path):
    with xlsxwriter.Workbook(path) as book:
        old, now = book.add_worksheet("old"), book.add_worksheet("now")
        old.write_column(0, 0, ["pay", 1])
        now.activate()
        old.hide()
        now.write_row(0, 0, ["team", "share"])
        now.merge_range("A2:A3", "x")
        now.write_column(1, 1, [0.8, 0.125], book.add_format({"num_format": "0%"}))
        now.write_formula("B4", "=SUM(B2:B3)", None, 0.925)
        now.set_row(2, options={"hidden": True})
        now.set_column(0, 0, options={"hidden": True})


def write_xls(path):
    book = xlwt.Workbook()
    old, now = book.add_sheet("old"), book.add_sheet("now")
    old.visibility = now.row(2).hidden = now.col(0).hidden = 1
    for sheet, row, column, value in [
        (old, 0, 0, "pay"),
        (old, 1, 0, 1),
        (now, 0, 0, "team"),
        (now, 0, 1, "share"),
        (now, 3, 1, xlwt.Formula("SUM(B2:B3)")),
    ]:
        sheet.write(row, column, value)
    now.write_merge(1, 2, 0, 0, "x")
    for row, share in enumerate([0.8, 0.125], 1):
        now.write(row, 1, share, xlwt.easyxf(num_format_str="0.0%"))
    book.save(path)
    no_result = struct.pack("<Q", 0xFFFF000000000003)
    path.write_bytes(path.read_bytes().replace(no_result, struct.pack("<d", 0.925)))


def write_ods(path):
    def text(value, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{value}</text:p></table:table-cell>'  # noqa: E501

    def number(value, kind="float", more=""):
        return f'<table:table-cell office:value-type="{kind}" office:value="{value}" {more}/>'

    def row(*cells, more=""):
        return f"<table:table-row {more}>{''.join(cells)}</table:table-row>"

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "style", "table", "text")
    )
    hidden, blank = 'table:visibility="filter"', "<table:table-cell/>"
    content = f"""<office:document-content {spaces}>
    <style:style style:name="h"><style:table-properties table:display="false"/></style:style>
    <table:table table:name="old" table:style-name="h">{row(text("pay"))}{row(number(1))}
    </table:table><table:table table:name="now"><table:table-column {hidden}/>
    {row(text("team"), text("share"))}
    {row(text("x", 'table:number-rows-spanned="2"'), number(0.8, "percentage"))}
    {row("<table:covered-table-cell/>", number(0.125, "percentage"), more=hidden)}
    {row(blank, number(0.925, more='table:formula="of:=SUM([.B2:.B3])"'))}
    {row(blank, more='table:number-rows-repeated="1048000"')}
    </table:table></office:document-content>"""
    mimetype = "application/vnd.oasis.opendocument.spreadsheet"
    zipped(path, {"mimetype": mimetype, "content.xml": content})


def write_xlsb(path):
    def record(kind, data=b""):
        head = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
        return bytes([*head, len(data)]) + data

    def wide(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    def text(column, value):
        return record(6, struct.pack("<2I", column, 0) + wide(value))

    def number(column, value, style=0):
        return record(5, struct.pack("<2Id", column, style, value))

    def sheet(rows, before=b"", after=b""):
        data = b"".join(
            record(0, struct.pack("<2IH3BI", i, 0, 300, 0, 0x10 * (i == 2), 0, 0)) + cells
            for i, cells in enumerate(rows)
        )
        start = record(129) + record(148, struct.pack("<4I", 0, 3, 0, 1)) + before
        return start + record(145) + data + record(146) + after + record(130)

    area = struct.pack("<B2I2H", 0x25, 1, 2, 0xC001, 0xC001) + b"\x19\x10\0\0"
    total = record(9, struct.pack("<2IdHI", 1, 0, 0.925, 0, len(area)) + area + bytes(4))
    rows = [text(0, "team") + text(1, "share"), text(0, "x") + number(1, 0.8, 1)]
    entries = (
        record(156, struct.pack("<2I", name == "old", 1) + wide(name) + wide(name))
        for name in ("old", "now")
    )
    links = "".join(f'<Relationship Id="{n}" Target="worksheets/{n}.bin"/>' for n in ("old", "now"))
    styles = b"".join(record(47, struct.pack("<2H12x", 0, code)) for code in (0, 9))
    parts = {
        "_rels/.rels": '<Relationships><Relationship Id="r" Target="xl/workbook.bin" Type="http://'
        'schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/>'
        "</Relationships>",
        "xl/workbook.bin": record(131) + b"".join(entries) + record(144) + record(132),
        "xl/_rels/workbook.bin.rels": f"<Relationships>{links}</Relationships>",
        "xl/styles.bin": record(617, struct.pack("<I", 2)) + styles + record(618),
        "xl/worksheets/old.bin": sheet([text(0, "pay"), number(0, 1)]),
        "xl/worksheets/now.bin": sheet(
            [*rows, number(1, 0.125, 1), total],
            record(60, struct.pack("<4IH", 0, 0, 0, 0, 1)),
            record(176, struct.pack("<4I", 1, 2, 0, 0)),
        ),
    }
    zipped(path, parts)


FORMATS = {
    "xlsx": (write_xlsx, xlsx),
    "xls": (write_xls, xls),
    "ods": (write_ods, ods),
    "xlsb": (write_xlsb, xlsb),
}


@pytest.fixture(params=FORMATS)
def book(request, tmp_path):
    FORMATS[request.param][0](path := tmp_path / f"t.{request.param}")
    return path


def test_every_format_tells_what_is_shown_hidden_merged_and_summed(book):
    with book.open("rb") as file:
        [sheet] = FORMATS[book.suffix[1:]][1].sheets(file, lambda name, hidden: not hidden)
    rows = [["team", "share"], ["x", "80%"], ["x", "12.5%"], ["", 0.925]]
    assert list(sheet.rows(sheet.shown)) == rows
    assert (sheet.hidden_rows, sheet.hidden_columns, sheet.adding_up) == ({3}, {1}, {4})
    assert not sheet.uncomputed


def test_hidden_sheets_and_columns_are_read_only_by_name(book):
    with pytest.raises(crypte.InvalidInput, match=r"no column 'pay'.*\['old'\].*--sheet"):
        faults(book, PAY)
    assert read(book, PAY, sheet="old") == [(1,)]
    with pytest.raises(crypte.InvalidInput, match="Column A, 'team', is hidden"):
        cells_of(book, "team")
    assert cells_of(book, "team", sheet="now")[0][0] == "x"
    assert cells_of(book, "share")[1].sheet == "now"
    assert column_names(book, ReadOptions()) == ["share"]


@pytest.mark.parametrize("engine", ["xlsxwriter", "openpyxl"])
def test_a_formula_that_was_never_computed_stops_only_if_it_is_read(tmp_path, engine):
    frame = pd.DataFrame({"base": [100, 200], "pay": [110, "=A3*1.1"]})
    frame.to_excel(path := tmp_path / "t.xlsx", index=False, engine=engine)
    with pytest.raises(crypte.InvalidInput, match="never computed, in row 3, column 'pay'"):
        faults(path, PAY)
    assert read(path, {"base": PAY["pay"]}) == [(100,), (200,)]


def test_a_formula_that_was_never_computed_in_the_old_format(tmp_path):
    sheet = (book := xlwt.Workbook()).add_sheet("s")
    for row, value in enumerate(["pay", 5, xlwt.Formula("A2*1.1")]):
        sheet.write(row, 0, value)
    book.save(tmp_path / "t.xls")
    with pytest.raises(crypte.InvalidInput, match="never computed, in row 3"):
        faults(tmp_path / "t.xls", PAY)


def test_a_zero_that_was_computed_is_read(tmp_path):
    pd.DataFrame({"pay": [5, "=A2*0"]}).to_excel(path := tmp_path / "t.xlsx", engine="xlsxwriter")
    with ZipFile(path) as archive:
        parts = {n: archive.read(n).replace(b'fullCalcOnLoad="1"', b"") for n in archive.namelist()}
    assert read(zipped(path, parts), PAY) == [(5,), (0,)]


def test_formats_change_the_cells_but_not_the_digest(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["pay", "day"])
    shown = [(0.07, "0%"), (0.12345, "0%"), (80, '0"%"'), (42, "000"), (1e-9, "0.0%;[Red]-0.0%")]
    for row, (value, number_format) in enumerate(shown, 2):
        sheet.append([value, date(2020, 1, row)])
        sheet.cell(row, 1).number_format = number_format
    book.save(path := tmp_path / "t.xlsx")
    cells, table = cells_of(path)
    assert cells == ["7%", "12.3450%", 80, "042", "0.0000001%"]
    assert cells_of(path, decimal=",")[0][1] == "12,3450%"
    plain = "".join(f"{value}\0002020-01-0{row}\0" for row, (value, _) in enumerate(shown, 2))
    assert table.file_digest == hashlib.sha256(plain.encode()).hexdigest()


@pytest.mark.parametrize("same_sheet", [False, True])
def test_a_far_off_cell_takes_no_memory(tmp_path, same_sheet):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["pay", "age"], [1.5, 30]):
        sheet.append(row)
    far = sheet if same_sheet else book.create_sheet()
    far["A1"], far["XFD9000"] = "pay" if same_sheet else "notes", "x"
    book.save(path := tmp_path / "t.xlsx")
    tracemalloc.start()
    try:
        assert read(path, PAY, skip_rows=[9000] * same_sheet)[0] == (Decimal("1.5"),)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("formula", "is_sum"),
    [
        *((each, True) for each in ("=SUM(B2:B8)", "=SUBTOTAL(9,$B$2:$B$8)", "=B4+B8")),
        *((each, True) for each in ("=ROUND(SUM(B4,B8),2)", "=SUBTOTAL(109,Staff[pay])")),
        *((each, False) for each in ("=B8+1", "=B8+A9", "=SUM(A2:A9)", "=SUM(Old!B2:B8)")),
        *((each, False) for each in ("=MAX(B$2:B8)+1", "=A9/SUM(A2:A20)", "=SUM(C9:F9)")),
    ],
)
def test_which_formulas_in_b9_add_up_their_column(formula, is_sum):
    assert adds_up(formula, 9, 2) == is_sum
