"""A value is the same in every format and spelling, and one that needs a guess gets a message."""

import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars
import pytest

import workbench as wb
from workbench.data import numbers, read_frame

LONG_ID = 2**53


def write_csv(folder, content):
    (path := folder / "data.csv").write_text(content, encoding="utf-8")
    return path


def write_book(folder, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path := folder / "data.xlsx")
    return path


def every_format(folder, frame):
    frame.to_csv(folder / "points.csv", index=False)
    frame.to_csv(folder / "commas.csv", index=False, sep=";", decimal=",", float_format="%.2f")
    frame.to_excel(folder / "data.xlsx", index=False)
    frame.to_parquet(folder / "data.parquet")
    return [*folder.iterdir(), frame, frame.astype(object), frame.astype(str)]


@pytest.mark.parametrize("categorical", [(), "x"])
@pytest.mark.parametrize(
    ("value", "code"), [(-999, "-999"), (-999, -999), (-999, "-999.00"), (-99.9, "-99,9")]
)
def test_a_missing_code_matches_by_value(tmp_path, value, code, categorical):
    frame = pd.DataFrame({"x": [1.5, value, 2.5, 1.5], "y": [1.0, 2, 4, value]})
    for source in (*every_format(tmp_path, frame), frame.astype("float32")):
        table = wb.table(source, y="y", missing=code, categorical=categorical)
        assert table.complete.tolist() == [True, False, True, False]
        assert table.encoding.encode(source)[1].tolist() == [True, False, True, True]


def test_a_date_as_a_missing_code_matches_by_value(tmp_path):
    frame = pd.DataFrame({"x": pd.to_datetime(["2024-01-15", "1999-12-31"]), "y": [1, 2]})
    for source in every_format(tmp_path, frame):
        assert wb.table(source, y="y", missing="31/12/1999").y.tolist() == [1]


@pytest.mark.parametrize("others", [("a", "b"), ("5%", "7%"), ("true", "false"), ("1.5", "$2")])
def test_a_missing_code_matches_in_any_kind_of_column(others):
    table = wb.table({"x": [*others, "-9.0"], "y": [1, 5, 2]}, y="y", missing="-9")
    assert table.y.tolist() == [1, 5]


@pytest.mark.parametrize(
    "form", ["31-Jan-{}", "31/01/{}", "31JAN{}", "Jan 31, {}", "Sat 31 January {} 0:00"]
)
def test_two_digit_years_run_from_1969_to_2068(form):
    dates = read_frame({"x": [form.format(year) for year in ("68", "69", "70", "00", "2070")]})
    assert dates["x"].dt.year.tolist() == [2068, 1969, 1970, 2000, 2070]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("post", ["10001", "02134", "94110"], "'02134' in line 3, which looks like a code"),
        ("id", [1, 2, 3, 5, 6, 7], "'id' looks like an ID"),
        ("PatientID", [907, 12, "", 55, 310, 4], "'PatientID' looks like an ID"),
    ],
)
def test_a_code_is_an_input_only_when_named(tmp_path, name, values, message):
    path = write_csv(tmp_path, f"{name},y\n" + "".join(f"{value},1\n" for value in values))
    with pytest.raises(ValueError, match=message):
        wb.table(path, y="y")
    with pytest.raises(ValueError, match="looks like"):
        wb.table(read_frame(path), y="y")
    assert wb.table(path, y="y", x=name).X[0, 0] == int(values[0])


@pytest.mark.parametrize(
    ("name", "values", "note"),
    [
        ("case", [1, 2, 3, 5, 6, 7], "case counts the rows"),
        ("case", [16, 12, 11, 15, 13, 14], "case counts the rows"),
        ("zip", [10001, 94110, 10001, 60601, 94110], "zip is taken as a quantity"),
        ("seen", [45455, 45485, 45301], "If they are a spreadsheet's dates"),
    ],
)
def test_what_may_be_no_quantity_gets_a_note(name, values, note):
    assert note in repr(wb.table({name: values, "y": 1.5}, y="y"))


@pytest.mark.parametrize("inexact", [("<0.5", "<1", ">10"), ("< LOD", "≥ 3", "5+")])
def test_bounds_among_few_numbers_are_stray_words(inexact):
    with pytest.raises(ValueError, match=f"'{inexact[0]}' in row 2, which is not a number"):
        wb.table({"x": ["1", "2", *inexact * 3], "y": 1}, y="y")
    assert len(wb.table({"x": ["<18", "18-65", ">65"], "y": 1}, y="y").columns) == 2


@pytest.mark.parametrize(
    "content", ["v;x;y\n1.2;1.250;2\n1.3;3.500;4\n", 'v,x,y\n"1,2","1,250",2\n"1,3","3,500",4\n']
)
def test_an_unused_column_does_not_set_an_unusual_decimal_mark(tmp_path, content):
    with pytest.raises(ValueError, match="Set decimal"):
        wb.table(write_csv(tmp_path, content), y="y", x="x")


@pytest.mark.parametrize("decimal", [".", ",", None])
def test_the_shortcut_for_plain_numbers_agrees_with_the_patterns(decimal):
    cells = [
        "1",
        "-1.5",
        "1,5",
        "1.250",
        "1,250",
        "+.5",
        "5.",
        "1e-3",
        "1,5E3",
        " 2 ",
        "1.2.3",
        "0x1",
    ]
    for cell in cells:
        text = pd.Series([cell])
        if (values := numbers.plain(text, decimal, [""])) is not None:
            assert values.to_numpy() == numbers.where_possible(text.str.strip(), decimal)


def test_typed_cells_never_pass_through_text(tmp_path):
    frame = pd.DataFrame(
        {
            "price": [Decimal("1.250"), Decimal("2.500"), Decimal("3.125"), None],
            "shop": pd.array([LONG_ID, LONG_ID + 1, LONG_ID, None], "Int64"),
            "y": [1, 5, 2, 3],
        },
        pd.Index([10, 30, 20, 70], name="visit"),
    )
    frame.to_parquet(tmp_path / "pandas.parquet")
    polars.from_pandas(frame).write_parquet(tmp_path / "polars.parquet")
    lists = polars.from_pandas(frame).to_dict(as_series=False)
    for source in (frame, polars.from_pandas(frame), lists, *tmp_path.iterdir()):
        table = wb.table(source, y="y", decimal=",", categorical="shop")
        assert table.columns == ["price", f"shop={LONG_ID + 1}"]
        assert table.X.tolist() == [[1.25, 0], [2.5, 1], [3.125, 0]]
    for source in (frame, tmp_path / "pandas.parquet"):
        table = wb.table(source, y="y", x=["visit", "price"])
        assert (table.X[:, 0].tolist(), table.dropped.tolist()) == ([10, 30, 20], [70])


def test_stored_values_and_text_can_share_a_column(tmp_path):
    rows = [["x", "d", "y"], [1.125, datetime.date(1970, 1, 2), 1], ["2,5", "3 Jan 1970", 2]]
    for source in (write_book(tmp_path, rows), pd.DataFrame(rows[1:], columns=rows[0])):
        assert wb.table(source, y="y").X.tolist() == [[1.125, 1], [2.5, 2]]
    with pytest.raises(ValueError, match="'True' in row 3, which is not a number"):
        wb.table(write_book(tmp_path, [["x", "y"], [1, 1], [True, 2], [3, 4]]), y="y")


def test_times_are_fractions_of_a_day(tmp_path):
    times = [datetime.time(6), datetime.time(18), datetime.timedelta(hours=36)]
    book = write_book(tmp_path, [["x", "y"], *([time, 1] for time in times)])
    text = write_csv(tmp_path, "x,y\n06:00,1\n6:00:00 PM,1\n36:00,1\n")
    for source in (book, text, {"x": times, "y": 1}, read_frame(text)):
        assert wb.table(source, y="y").X[:, 0].tolist() == [0.25, 0.75, 1.5]
        assert wb.table(text, y="y").encoding.encode(source)[0][:, 0].tolist() == [0.25, 0.75, 1.5]
    for source in (book, text):
        assert wb.table(source, y="y", missing="18:00").X[:, 0].tolist() == [0.25, 1.5]


def test_a_merged_cell_holds_for_every_row_that_it_covers(tmp_path):
    rows = [
        ["Visits"],
        ["town", "x", "y"],
        ["Ely", 1, 2],
        [None, None, 3],
        ["Rye", 5, 1],
        [None, 7],
    ]
    table = wb.table(write_book(tmp_path, rows, ["A1:C1", "A3:A4", "B3:B4", "A5:A6", "B6:C6"]))
    assert table.X.tolist() == [[0, 1, 2], [0, 1, 3], [1, 5, 1], [1, 7, 7]]


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    book = openpyxl.load_workbook(path := write_book(tmp_path, [["x", "y"], [1, 2]]))
    old = book.create_sheet("Old", 0)
    old.append(["x", "z", "y"])
    old.append([7, 8, 9])
    old.sheet_state, book.active = "hidden", 1
    book.save(path)
    assert wb.table(path, y="y").y.tolist() == [2]
    with pytest.raises(ValueError, match="hidden sheet 'Old'"):
        wb.table(path, y="y", x=["x", "z"])
    assert wb.table(path, y="y", sheet="Old").y.tolist() == [9]


def test_notes_give_positions_even_for_an_index_of_integers():
    table = wb.table(pd.DataFrame({"x": [1, np.nan, 4], "y": 1}, [501, 777, 503]), y="y")
    assert table.dropped.tolist() == [777]
    assert table.notes == ("Left out 1 of 3 rows for a missing value (x: 1): position 1.",)
