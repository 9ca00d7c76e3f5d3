from datetime import date, datetime, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalgate.base import limits
from evalgate.datasets.cell_formats import displayed
from tests.datasets.sheets import with_sheet_xml, workbook

MOMENT = datetime(2024, 3, 4, 15, 6, 7, 250_000)
SHOWN = [
    (4, "General", "4"),
    (4.0, "General", "4"),
    (0.1 + 0.2, "General", "0.3"),
    (-0.00001, "General", "-0.00001"),
    (7, "000", "007"),
    (7, "@", "7"),
    (1.1, "0.00", "1.10"),
    (2.675, "0.00", "2.68"),
    (2.5, "0", "3"),
    (-0.001, "0.00", "0.00"),
    (0.5, "#.##", ".5"),
    (1234567.891, "#,##0.00", "1,234,567.89"),
    (1234567, '0.0,,"M"', "1.2M"),
    (0.256, "0.0%", "25.6%"),
    (-1200, '"$"#,##0.00', "-$1,200.00"),
    (-1200, "#,##0_);[Red](#,##0)", "(1,200)"),
    (1200.5, "#,##0.00\\ [$€-407]", "1,200.50 €"),
    (12, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$12.00"),
    (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
    (99960, "0.00E+00", "1.00E+05"),
    (12345678, "000\\-00\\-0000", "012-34-5678"),
    (5, '0" days"', "5 days"),
    (True, "General", "TRUE"),
    ("a_x000D_\nb", "General", "a\nb"),
    (MOMENT, "yyyy\\-mm\\-dd", "2024-03-04"),
    (MOMENT, "DD.MM.YYYY", "04.03.2024"),
    (MOMENT, "m/d/yy\\ h:mm\\ AM/PM;@", "3/4/24 3:06 PM"),
    (MOMENT, "[$-409]dddd, mmmm d", "Monday, March 4"),
    (date(2024, 3, 4), "d-mmm-yy", "4-Mar-24"),
    (time(15, 6, 7, 250_000), "mm:ss.00", "06:07.25"),
    (timedelta(hours=26, minutes=5), "[h]:mm:ss", "26:05:00"),
]


def column_of(cells):
    def formatted(sheet):
        for number, (_, number_format) in enumerate(cells, 2):
            sheet.cell(number, 1).number_format = number_format

    return workbook([["input"], *([value] for value, _ in cells)], edit=formatted)


def test_cells_are_read_as_displayed(read):
    dataset = read("a.xlsx", column_of([each[:2] for each in SHOWN]))
    assert [row.values["input"] for row in dataset.rows] == [each[2] for each in SHOWN]
    assert not dataset.warnings


@pytest.mark.parametrize(
    ("value", "number_format", "text", "warning"),
    [
        (date(2024, 3, 4), "mm-dd-yy", "2024-03-04", "each computer shows in its own way"),
        (0.75, "# ?/?", "0.75", "cannot show"),
        (5, "[>3]0.0;0", "5", "cannot show"),
    ],
)
def test_a_display_that_cannot_be_known_is_said(read, value, number_format, text, warning):
    dataset = read("a.xlsx", column_of([(value, number_format)]))
    assert dataset.rows[0].values == {"input": text}
    assert "row 2: column A" in dataset.warnings[0]
    assert warning in dataset.warnings[0]


@given(
    st.floats(allow_nan=False, allow_infinity=False)
    | st.datetimes()
    | st.times()
    | st.timedeltas(timedelta(-9), timedelta(9)),
    st.lists(st.sampled_from([*'0#?.,%;"\\[]_*/ymdhs@$-', "E+0", "General", "AM/PM"]), max_size=8).map("".join),
)
def test_any_format_gives_text(value, number_format):
    assert isinstance(displayed(value, number_format)[0], str)


def test_a_sheet_is_chosen_by_name(read, refusal):
    data = workbook([["input"], ["first"]], Refunds=[["input"], ["second"]])
    assert read("a.xlsx", data).rows[0].values == {"input": "first"}
    assert read("a.xlsx", data, sheet="refunds").rows[0].values == {"input": "second"}
    assert "has no sheet `Refund`. Did you mean `Refunds`?" in refusal("a.xlsx", data, sheet="Refund")
    assert "has no sheets" in refusal("a.csv", "input\na\n", sheet="Refunds")


def test_a_stray_space_is_kept_and_said(read):
    dataset = read("a.xlsx", workbook([["input"], [" hi"]]))
    assert dataset.rows[0].values == {"input": " hi"}
    assert "row 2: a cell starts with a space" in dataset.warnings[0]


def test_a_cover_sheet_is_not_taken_for_the_data(refusal):
    assert 'sheet: "Cases"' in refusal("a.xlsx", workbook([["About"], ["Read me"]], Cases=[["input"], ["a"]]))


def test_a_cell_merged_downwards_stands_in_each_of_its_rows(read):
    rows = [["input", "topic"], ["a", "refunds"], ["b"], ["c"]]
    data = workbook(rows, edit=lambda sheet: sheet.merge_cells("B2:B3"))
    assert [row.values["topic"] for row in read("a.xlsx", data).rows] == ["refunds", "refunds", ""]


def test_a_formula_gives_its_stored_result(read, refusal):
    data = workbook([["input", "expected"], ["a", "=2+2"]])
    assert "row 2: column B has a formula with no stored result" in refusal("a.xlsx", data)
    calculated = with_sheet_xml(data, b"<v />", b"<v>4</v>")
    assert read("a.xlsx", calculated).rows[0].values["expected"] == "4"


def test_an_error_cell_is_no_expected_value(run_on):
    run = run_on("a.xlsx", workbook([["input", "expected"], ["a", "#N/A"]]))
    assert run.code == 2
    assert "row 2: `contains`: column `expected` is empty" in run.log


def test_rows_past_a_wrongly_stated_size_are_read(read):
    data = with_sheet_xml(workbook([["input"], ["a"], ["b"]]), b'ref="A1:A3"', b'ref="A1:A2"')
    assert len(read("a.xlsx", data).rows) == 2


@pytest.mark.slow
def test_broken_and_oversized_workbooks_are_refused(refusal):
    data = workbook([["input"], ["a"]])
    assert "is damaged" in refusal("a.xlsx", data[:-200])
    assert "is damaged" in refusal("a.xlsx", with_sheet_xml(data, b"</sheetData>", b""))
    assert "has a password" in refusal("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1")
    assert "spans more than" in refusal("a.xlsx", with_sheet_xml(data, b'<row r="2"', b'<row r="2000000000"'))
    padded = with_sheet_xml(data, b"</sheetData>", b" " * limits.DATASET_BYTES + b"</sheetData>")
    assert "unpacks to more than the limit of 100 MiB" in refusal("a.xlsx", padded)
