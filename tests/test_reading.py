"""A file as people save it gives the clean file's table, or a message that names the cause."""

import datetime

import numpy as np
import pandas as pd
import polars
import pytest

import workbench as wb
from workbench.data import limits, read_frame

CLEAN = """\
town,visited,mass,length,tagged
Malmö,2024-01-15,3750,39.1,true
Oslo,2024-02-03,950,1040.25,false
Malmö,2023-12-31,12450,-0.5,true
"""
X = [[0, 19737, 39.1, 1], [1, 19756, 1040.25, 0], [0, 19722, -0.5, 1]]
NAMES = ["town", "visited", "length", "tagged"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


def replaced(text, *pairs):
    for old, new in pairs:
        text = text.replace(old, new)
    return text


def with_dates(*spelt):
    return replaced(CLEAN, *zip(("2024-01-15", "2024-02-03", "2023-12-31"), spelt, strict=True))


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "thousands points": replaced(EUROPEAN, ("3750", "3.750"), ("12450", "12.450")),
    "thousands spaces": replaced(EUROPEAN, ("3750", "3\u00a0750"), ("1040", "1 040")),
    "thousands commas": replaced(CLEAN, ("3750", '"3,750"'), ("1040.25", '"1,040.25"')),
    "currency": replaced(CLEAN, ("3750", "$3750"), ("-0.5", "($0.50)")),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces between": CLEAN.replace(",", "  "),
    "spaces around": CLEAN.replace(",", " , "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": EUROPEAN.encode("cp1252"),
    "combining accent": CLEAN.replace("ö", "o\u0308", 1),
    "title": f"Visits, by town\n\nExported,2024-05-01,,,\n{CLEAN}",
    "separator line": f"sep=;\n{EUROPEAN}",
    "empty rows": f"{HEADER}\n\n,,,,\n{BODY},,,,\n\n",
    "total": f"{CLEAN}Total,,17150,1078.85,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "names": f"{HEADER.upper().replace(',', ' ,')}\n{BODY}",
    "truth values": CLEAN.replace("true", "TRUE"),
    "day first": with_dates("15/01/2024", "3/2/2024", "31/12/23"),
    "month first": with_dates("1/15/2024", "2/3/2024 0:00", "12/31/2023 12:00 AM"),
    "month names": with_dates("15 Jan 2024", '"February 3, 2024"', "31-Dec-23"),
    "year first": with_dates("2024/1/15", "2024-02-03T01:00:00+01:00", "2023.12.31"),
}


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def assert_clean(table):
    assert [name.lower() for name in table.columns] == ["town=oslo", *NAMES[1:]]
    assert table.encoding.inputs[0].levels == ("Malmö", "Oslo")
    np.testing.assert_array_equal(table.X, X)
    assert table.y.tolist() == [3750, 950, 12450]
    assert not len(table.dropped)


@pytest.mark.parametrize("x", [NAMES, None])
@pytest.mark.parametrize("name", SAME)
def test_a_saved_file_gives_the_clean_table(file, name, x):
    assert_clean(wb.table(file(SAME[name]), y="mass", x=x))


def test_every_kind_of_source_gives_the_same_table(file, tmp_path):
    frame = read_frame(file(SAME["title"]))
    assert frame["visited"][0] == datetime.datetime(2024, 1, 15)
    frame.to_parquet(tmp_path / "data.parquet")
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"Notes": ["Collected by hand"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    files = [tmp_path / "data.parquet", tmp_path / "data.xlsx"]
    for source in (*files, frame, frame.astype(object), polars.from_pandas(frame)):
        assert_clean(wb.table(source, y="mass"))


def test_two_sheets_that_could_be_meant_are_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "data.xlsx") as book:
        for name, x in (("Spring", 1.125), ("Autumn", 2.125)):
            pd.DataFrame({"x": [x, 0], "y": [1, 2]}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(ValueError, match="Spring, Autumn"):
        wb.table(path, y="y")
    for decimal in (None, ".", ","):  # a stored number has no spelling
        assert wb.table(path, y="y", sheet="Autumn", decimal=decimal).X[0, 0] == 2.125


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n\n?,3\n4,5\n", r"'x' has '\?' in line 4, which is not a number"),
        ('n,x,y\n"a\nb",1,2\nc,oops,3\n', "'x' has 'oops' in line 4"),
        ("x,y\n1,1\n2,1\n" + "unknown,1\n" * 5, "'unknown' in line 4"),
        ("x,y\n1,2\ninf,3\n", "'inf' in line 3, which is not a finite"),
        ("x;y\n1.250;2\n3.500;4\n", "could be 1.25 or 1250"),
        ('x,y\n"1,250",2\n"3,500",4\n', "could be 1250 or 1.25"),
        ('n,x,y\n"1,2",1.250,2\n"3,4",3.500,4\n', "could be 1.25 or 1250"),
        ("x;y\n1.5;2\n2.5;2\n3,5;4\n", "'3,5' in line 4, but the decimal mark"),
        ("x,y\n5%,2\n0.07,4\n", "'0.07' in line 3, but other numbers there are in %"),
        ("x,y\n01/02/2024,1\n03/04/2024,2\n", "day 1 of month 2 or day 2 of month 1"),
        ("x,y\n13/02/2024,1\n02/13/2024,2\n", "line 2, with the day first.*line 3, with the month"),
        ("x,y\n2024-13-01,1\n2024-02-01,2\n", "'2024-13-01' in line 2, which is not a possible"),
        ("x,y\n2024-02-30,1\n2024-02-01,2\n", "'2024-02-30' in line 2, which is not a possible"),
        ("x,y\nMale,1\nmale,2\n", "both 'Male' and 'male'"),
        ("x,y\n" + "".join(f"p{n},1\n" for n in range(30)), "'x' looks like an ID"),
        ("x,y\n1,2\n1,5,2\n3,4\n", "Line 3 has 3 cells, but the header has 2"),
        ('x,y\n1,2\n"3,4\n5,6\n', "quotes from line 3"),
        ("x,x,y\n1,2,3\n", "Columns 1 and 2 are each called 'x'"),
        ("1,2\n3,4\n", "columns have no names"),
        ("x,y\n", "no rows"),
        ("x,y\n1,\n,2\n", "Every row has a missing value"),
        ("", "empty"),
        (b"PK\x03\x04 cut off", "cannot be read as a workbook"),
        (b"PAR1 cut off", "cannot be read as Parquet"),
    ],
)
def test_a_doubtful_file_gets_a_message_that_names_the_cause(file, content, message):
    with pytest.raises(ValueError, match=message):
        wb.table(file(content), y="y", x="x")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x;y\n1.250;2\n3.500;4\n", {"decimal": ","}, [1250, 3500]),
        ("x;y\n1.250;2\n3.500;4\n", {"decimal": "."}, [1.25, 3.5]),
        ("x,y\n1.250,2\n3.500,4\n", {}, [1.25, 3.5]),
        ("x;y\n1,5;2,5\n", {}, [1.5]),
        ("x,y\n5%,2\n12.5%,4\n", {}, [0.05, 0.125]),
        ("x,y\n01/02/1970,1\n", {"dayfirst": True}, [31]),
        ("x,y\n01/02/1970,1\n", {"dayfirst": False}, [1]),
        ("x,y\n1,1\n?,2\n-999,3\nNA,4\n", {"missing": ["?", "-999"]}, [1]),
        ("x,y\n10,1\n9,2\n", {"categorical": "x"}, [1, 0]),
        ("x,y\nДа,1\nНет,2\n".encode("cp1251"), {"encoding": "cp1251"}, [0, 1]),
        ("x,y\n1700000000123,1\n", {}, [1700000000123]),
    ],
)
def test_values_and_options(file, content, options, expected):
    assert wb.table(file(content), y="y", **options).X[:, 0].tolist() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["ö", "Åre", "São Tomé", "€", "Œuf", "µg/m³", "±2°", "ÄÖÜ"])
def test_short_accented_text_is_decoded(file, word, encoding):
    path = file(f"x;y\n{word};1\n{word};2\n".encode(encoding))
    assert read_frame(path)["x"].tolist() == [word, word]


def test_na_and_none_are_levels_among_words(file):
    table = wb.table(file("x,y\nEU,1\nNA,2\nNone,3\n,4\n"), y="y")
    assert table.columns == ["x=NA", "x=None"]
    assert table.dropped.tolist() == [5]
    assert "'NA' in x is a level" in repr(table)


def test_only_blanks_in_used_columns_drop_rows_and_those_rows_are_named(file):
    path = file("x,y,other\n1,1,\n2,,5\n\n3,3,\n4,NA,7\n")
    table = wb.table(path, y="y", x="x")
    assert table.X[:, 0].tolist() == [1, 3]
    assert table.dropped.tolist() == [3, 6]
    assert "Left out 2 of 4 rows for a missing value (y: 2): lines 3, 6." in table.notes
    frame = read_frame(path).set_axis(list("abcd"))
    assert wb.table(frame, y="y", x="x").dropped.tolist() == [1, 3]


def test_a_misspelt_name_gets_the_nearest_and_the_target_is_no_input(file):
    with pytest.raises(ValueError, match=r"no column 'lenght'\. Did you mean 'length'"):
        wb.table(file(CLEAN), y="lenght")
    with pytest.raises(ValueError, match="named twice"):
        wb.table(file(CLEAN), y="mass", x=["length", "Mass"])


def test_new_rows_are_read_as_the_training_file_was(file):
    learnt = wb.table(file("d;x;y\n13/02/1970;1,5;1\n14/02/1970;2;2\n"), y="y").encoding
    assert learnt.encode(file("d;x\n01/02/1970;1.250\n"))[0].tolist() == [[31, 1250]]
    assert learnt.encode(file("d,x\n1970-02-01,1.250\n"))[0].tolist() == [[31, 1.25]]
    with pytest.raises(ValueError, match="'45000' in line 2, which is not a date"):
        learnt.encode(file("d,x\n45000,1\n"))


def test_input_past_a_limit_is_refused(file, tmp_path):
    with pytest.raises(ValueError, match="limit is 5,000,000"):
        wb.table(file(b"x,y\n" + b"1,2\n" * (limits.MOST_ROWS + 1)), y="y")
    with pytest.raises(ValueError, match="10,001 columns; the limit is 10,000"):
        wb.table(file(",".join(f"c{n}" for n in range(10_001))), y="c0")
    levels = np.arange(1005) % 201
    with pytest.raises(ValueError, match="201 levels; the limit is 200"):
        wb.table({"x": levels, "y": levels}, y="y", categorical="x")
    wide = {f"c{n}": levels % 200 for n in range(11)}
    with pytest.raises(ValueError, match="limit is 2,000"):
        wb.table(wide, categorical=list(wide))
    with pytest.raises(ValueError, match="limit is 100,000,000"):
        wb.table({"x": np.arange(600_000) % 200}, categorical="x")
