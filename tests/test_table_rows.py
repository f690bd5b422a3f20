"""Totals and footers are never fitted in silence, and no row of data is lost for its label."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.data import read_frame

SALES = "shop,x,y\nA,1,12\nB,2,19\nA,3,33\nB,4,36\n"
NUMBERS = "x,y\n1,12\n2,19\n3,33\n4,36\n"
RATINGS = "rating,x,y\nGood,1,5\nPoor,2,9\nAverage,4,2\nGood,3,1\nPoor,7,3\nAverage,5,8\n"


@pytest.fixture
def file(tmp_path):
    def write(content, suffix="csv"):
        path = tmp_path / f"data.{suffix}"
        if suffix == "csv":
            path.write_bytes(content.encode())
        else:
            rows = [list(map(typed, row)) for row in csv.reader(io.StringIO(content))]
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append(row)
            book.save(path)
        return path

    def typed(cell):
        return float(cell) if cell.replace(".", "").isdigit() else cell or None

    return write


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("x", [None, "x"])
@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (SALES + "Total,10,100\nSource: ONS,,\n", "6, 7"),
        (SALES + "\nGrand total:,10,100\n\nCollected by the shops,,\n", "7, 9"),
        (SALES + "Mean,2.5,25\nSD,1.29,11.4\n", "6, 7"),
        (SALES + "Min,1,12\nMax,4,36\nMedian,2.5,26\nn,4,4\n", "6, 7, 8, 9"),
        (SALES + "Yhteensä,10,100\nKeskiarvo,2.5,25\n", "6, 7"),
        (SALES + "Total,10,101\n", "6"),
        (SALES + "Total,9,98\n", "6"),
        (SALES + "Total,2.5,100\n", "6"),
        (SALES + "* provisional,,\n", "6"),
        (SALES + ",10,100\n", "6"),
        (NUMBERS + "10,100\n", "6"),
        (NUMBERS + "sum,100\n\n(4 rows),\n", "6, 8"),
        (NUMBERS + "Total,100\n", "6"),
        (SALES.replace("y\n", "y\nAll,10,100\n"), "2"),
    ],
)
def test_totals_and_footers_are_left_out_with_a_note(file, content, lines, x, suffix):
    table = wb.table(file(content, suffix), y="y", x=x)
    assert (table.X[:, -1].tolist(), table.y.tolist()) == ([1, 2, 3, 4], [12, 19, 33, 36])
    unit = "line" if suffix == "csv" else "row"
    assert table.notes == (f"Left out as a total or a footer: {unit} {lines}.",)


def test_the_total_of_a_long_table_is_found(file):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)).round(3), columns=[*"xy"])
    frame.loc[3000] = frame.sum()
    assert len(wb.table(file(frame.to_csv(index=False)), y="y").y) == 3000


@pytest.mark.parametrize("footer", ["Keskiarvo,2.5,25\n", "Mean,2,20\nSD,3,7\n", "Total,4,30\n"])
def test_a_doubtful_footer_is_kept_with_a_note(file, footer):
    table = wb.table(file(SALES + footer), y="y", x="x")
    assert len(table.y) == 4 + footer.count("\n")
    assert "may be a total or an average: line 6" in table.notes[0]


@pytest.mark.parametrize("rows", ["1,10\n2,20\n3,30\n6,60\n", "1.5,10\n2.25,27\n3.75,37\n"])
def test_the_bare_total_of_very_few_rows_gets_a_note(file, rows):
    assert "total" in wb.table(file(f"x,y\n{rows}"), y="y").notes[0]


def test_subtotals_are_refused(file):
    with pytest.raises(ValueError, match="total in line 6 has more rows under it"):
        wb.table(file(SALES + "North total,10,100\n" + "A,5,1\nB,6,2\n" * 40), y="y")
    table = wb.table(file(NUMBERS + "10,100\n" + "5,1\n6,2\n" * 40), y="y")
    assert "may be a total or an average: line 6" in table.notes[0]


def test_a_data_frame_keeps_its_total_with_a_note():
    frame = pd.read_csv(io.StringIO(NUMBERS))
    frame.loc["Total"] = frame.sum()
    table = wb.table(frame, y="y")
    assert len(table.y) == 5
    assert "may be a total or an average: position 4" in table.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        RATINGS,
        SALES + "Average,3,14\n",
        SALES + "Total,5,40\n",
        SALES + "Max,4,36\n",
        SALES + "A,10,100\n",
        "rating,x,y\nGood,1,10\nPoor,3,30\nAverage,2,20\n",
        "firm,x,y\nBP,1,5\nEni,2,7\nTotal,3,4\n",
        "x,y\n1,2\n2,4\n3,6\n",
        "x,y\n" + "".join(f"{2**n},{2**n}\n" for n in (0, *range(12))),
    ],
)
def test_no_row_of_data_is_left_out(file, content):
    assert len(wb.table(file(content), y="y").y) == content.count("\n") - 1


def test_ordinary_tables_lose_no_row_and_seldom_get_a_note(file):
    rng, noted = np.random.default_rng(0), 0
    for _ in range(200):
        shape = rng.integers(4, 40), rng.integers(2, 5)
        values = rng.choice([rng.normal(size=shape), rng.lognormal(0, 2, shape)])
        frame = pd.DataFrame(values.round(rng.integers(3))).add_prefix("c")
        table = wb.table(file(frame.to_csv(index=False)), y="c0")
        assert len(table.y) == len(frame)
        noted += "total" in repr(table)
    assert noted <= 4


@pytest.mark.parametrize(
    ("x", "new"),
    [
        ("rating", "rating\nGood\nPoor\nAverage\n"),
        (None, "rating,x\nGood,1\nPoor,2\nGood,6\nAverage,3\n"),
        (None, "rating,x\nGood,1\nPoor,2\nAverage,\n"),
        ("x", "rating,x\nGood,1\nPoor,3\nAverage,2\n"),
        ("x", "x\n1\n2\n3\n4\n10\n"),
    ],
)
def test_every_new_row_is_predicted(file, x, new):
    learnt = wb.table(file(RATINGS), y="y", x=x).encoding
    assert len(learnt.encode(file(new))[1]) == new.count("\n") - 1


def test_a_footer_under_new_rows_gets_a_warning_and_an_empty_row_keeps_its_place(file):
    learnt = wb.table(file(SALES), y="y").encoding
    new = SALES.replace("A,3", "\n,,\nA,3") + "Total,10,100\nSource: ONS\n"
    with pytest.warns(UserWarning, match="footer: line 8, 9"):
        assert learnt.encode(file(new))[1].tolist() == [True, True, False, True, True]


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("quote", ['"', ""])
def test_r_leaves_its_row_names_out_of_the_header(file, separator, quote):
    content = '"x" "y"\n"1" 1.5 2\n"2" 2.5 3\n"3" 4.5 1\n'.replace(" ", separator)
    table = wb.table(file(content.replace('"', quote)), y="y")
    assert (table.X.tolist(), table.y.tolist()) == ([[1.5], [2.5], [4.5]], [2, 3, 1])
    assert "taken as the row's name" in table.notes[0]


@pytest.mark.parametrize("rows", ["1,5,2\n7,25,3\n4,5,1\n", "Li, Wei,5\nDoe, Jane,6\n"])
def test_an_unquoted_comma_in_every_row_is_not_taken_for_row_names(file, rows):
    with pytest.raises(ValueError, match="Line 2 has 3 cells"):
        wb.table(file(f"x,y\n{rows}"), y="y")


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "rows",
    [
        ['1 " 2', "2 a 3", "3 b 1", '4 " 5', "5 a 1", "6 b 1"],
        ['1 "a 2', '2 b" 3'],
        ['1 "a 2', "2 b 3", '3 "c 4'],
        ['1 a "2', "2 b 3"],
    ],
)
def test_stray_quotes_never_swallow_rows(file, rows, separator):
    content = "\n".join(["x note y", *rows]).replace(" ", separator)
    with pytest.raises(ValueError, match=r"Check the quotes (from line|in lines) 2"):
        wb.table(file(content), y="y", x="x")


@pytest.mark.parametrize(
    "cell", ['5" pipe', '"1 High St, Ely\nCambs, UK"', "a b;" * 35_000], ids=len
)
def test_an_awkward_cell_in_an_unused_column_does_no_harm(file, cell):
    table = wb.table(file(f"x,note,y\n1,{cell},2\n3,{cell},4\n"), y="y", x="x")
    assert table.y.tolist() == [2, 4]


def test_an_overlong_row_is_named_as_the_cause(file):
    with pytest.raises(ValueError, match="A row may have 8,388,608 bytes"):
        wb.table(file(f"x,note,y\n1,{'a' * 26_000_000},2\n"), y="y", x="x")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    notes=st.lists(st.text('ab ,;"\n\r', max_size=6), min_size=1, max_size=5),
    separator=st.sampled_from(",;|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    gap=st.booleans(),
)
def test_cells_and_lines_are_those_of_the_csv_module(
    tmp_path_factory, notes, separator, ending, gap
):
    text, lines = io.StringIO(), []
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_STRINGS)
    writer.writerows([["A title\nof two lines"], ["x", "note", "y"], [0, "", 1]])
    for number, note in enumerate(notes, 1):
        text.write(ending * gap)
        lines.append(len(text.getvalue().encode().splitlines()) + 1)
        writer.writerow([number, f"n{note}n", None][: 2 + number % 2])
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    path.write_bytes(text.getvalue().encode())
    assert wb.table(path, y="y", x="x").dropped.tolist() == lines
    found = read_frame(path, ["note"], categorical="note")["note"][1:]
    assert found.tolist() == [" ".join(f"n{note}n".split()) for note in notes]
