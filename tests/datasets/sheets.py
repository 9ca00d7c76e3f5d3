"""Workbooks for tests."""

import io
import zipfile

import openpyxl


def workbook(rows, *, edit=None, **other_sheets):
    book = openpyxl.Workbook()
    for sheet, lines in [
        (book.active, rows),
        *((book.create_sheet(name), each) for name, each in other_sheets.items()),
    ]:
        for line in lines:
            sheet.append(line)
    if edit:
        edit(book.active)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def with_sheet_xml(data, old, new):
    """For what openpyxl does not write, such as a formula's result."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        assert old in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, content.replace(old, new) if name.endswith("sheet1.xml") else content)
    return file.getvalue()
