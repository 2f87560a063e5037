"""No row is lost to a quote or a second sheet, and no level is split by its spelling."""

import gzip

import polars as pl
import pytest
import xlsxwriter

from riskset import InputError
from riskset.core.tables import TableOptions, read_table
from riskset.records import open_records
from riskset.records.settings import RecordsSettings


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="table.csv", **how):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **how)

    return save_and_read


def with_notes(notes, separator=",", position=2, end="\n"):
    rows = [["id", "seen"], *([f"P{n}", "2020-01-31"] for n in range(2, 41))]
    for number, row in enumerate(rows, 1):
        row.insert(position, notes.get(number, "note"))
    return "".join(separator.join(row) + end for row in rows)


def column_of(cells):
    return "n,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize("separator", ",\t;|")
@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize("notes", [{5: '"feels ok', 30: 'was 5"'}, {5: '"', 6: '"'}])
def test_a_stray_quote_is_refused(read, separator, position, notes):
    with pytest.raises(InputError, match=r"Row 5 of .*table\.csv .* quote"):
        read(with_notes(notes, separator, position), columns=["id"])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block", [1_000_000, *range(30, 130, 20)])
def test_a_stray_quote_is_found_however_the_file_is_stored(read, monkeypatch, end, block):
    monkeypatch.setattr("riskset.core.table_quotes._BLOCK", block)
    content = with_notes({20: '"feels ok', 30: 'was 5"'}, end=end)
    for stored in [content], [content.encode("utf-16")], [gzip.compress(content.encode()), "t.gz"]:
        with pytest.raises(InputError, match=r"Row 20 .* quote"):
            read(*stored)


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    "note",
    [
        '"two\nlines"',
        '"seen today\ncough, fever, rash"',
        '"Flat 1\n12, High St, Leeds"',
        '"a, b, c\n""d"", e, f\n"',
        "5'10\" tall",
    ],
)
def test_notes_of_several_lines_are_read(read, position, note):
    assert len(read(with_notes({5: note, 6: note}, position=position))) == 39


def test_one_note_among_others_may_look_like_rows_by_chance(read):
    notes = {5: '"Cough, fever\n10mg, daily"', 9: '"two\nlines"', 12: '"seen\nwell"'}
    assert len(read(with_notes(notes, position=1))) == 39


def test_a_description_of_two_lines_in_a_code_list_is_read(read):
    assert len(read('code,name\nI50,"Heart failure\nType 2, chronic"\nI21,MI\n')) == 2


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def test_a_table_that_goes_on_in_another_sheet_is_refused(tmp_path):
    more = [["Continued"], ["ID", "X"], [2, 6]]
    path = workbook(tmp_path / "t.xlsx", A=[["id", "x"], [1, 5]], Notes=[["About"]], B=more)
    with pytest.raises(InputError, match=r"'A' of .* go on in 'B'.* delete the other sheets\.$"):
        read_table(path)
    with pytest.raises(InputError, match=r"to read with sheet\.$"):
        read_table(path, options=TableOptions())
    assert read_table(path, options=TableOptions(sheet="A")).rows() == [(1, 5)]


def test_rows_that_overflow_a_full_sheet_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("riskset.core.workbooks._FULL", [3])
    path = workbook(tmp_path / "t.xlsx", A=[["id", "x"], [1, 5], [2, 6]], B=[[3, 7]])
    with pytest.raises(InputError, match="go on in 'B'"):
        read_table(path)


def test_other_sheets_are_no_obstacle_but_explain_a_missing_column(tmp_path):
    sheets = {"Key": [["column", "meaning"], ["id", "Patient"]], "Form": [["id", "x"]], "Empty": []}
    path = workbook(tmp_path / "t.xlsx", Data=[["id", "x"], [1, 5]], **sheets)
    assert read_table(path).rows() == [(1, 5)]
    with pytest.raises(InputError, match=r"first sheet, 'Data', was read.*'Key'.* to the front"):
        read_table(path, columns=["meaning"])


def test_records_may_name_a_sheet_though_only_one_file_is_a_workbook(tmp_path):
    (tmp_path / "patients.csv").write_text("patient_id,birth_date\n1,1950-01-01\n")
    rows = [["patient_id", "time", "code"], [1, "2020-01-01", "I10"]]
    workbook(tmp_path / "events.xlsx", Old=rows, New=rows)
    with pytest.raises(InputError, match=r"with sheet in \[records\]"):
        open_records(RecordsSettings(format="table", path=tmp_path))
    records = open_records(RecordsSettings(format="table", path=tmp_path, sheet="New"))
    assert records.events.count().execute() == 1
    with pytest.raises(InputError, match="not a workbook"):
        read_table(tmp_path / "patients.csv", options=TableOptions(sheet="New"))


@pytest.mark.parametrize(
    ("written", "levels"),
    [
        ("Yes Yes Yes yes no", "no yes"),
        ("Yes yes yes No no no YES", "no yes"),
        ("Male male MALE Female", "Female Male"),
        ("M m F f F M", "F M"),
        ("Ex-smoker ex-smoker Never", "Ex-smoker Never"),
        ("AA Aa aa Unknown unknown Unknown", "AA Aa Unknown aa"),
        ("AABB Aabb aabb", "AABB Aabb aabb"),
        ("DCe Dce dce", "DCe Dce dce"),
        ("G30.. g30.. mg Mg T t", "G30.. Mg T g30.. mg t"),
    ],
)
@pytest.mark.parametrize("categories", [[], ["x"]])
def test_words_are_one_level_in_any_case_and_codes_are_not(read, written, levels, categories):
    for cells in written.split(), written.split()[::-1]:
        found = read(column_of(cells), categories=categories)["x"]
        assert found.unique().sort().to_list() == levels.split()


def test_ids_and_listed_columns_keep_their_case(read):
    content = column_of(["Low", "low"])
    for how in {"ids": ["x"]}, {"text": ["x"]}, {"options": TableOptions(keep_case=["X"])}:
        assert read(content, **how)["x"].to_list() == ["Low", "low"]
    with pytest.raises(InputError, match="no column 'y'"):
        read(content, options=TableOptions(keep_case=["y"]))


def test_a_stored_category_is_one_level_in_any_case(tmp_path):
    stored = pl.Series("x", ["yes", "Yes", "no"], pl.Categorical)
    stored.to_frame().write_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["x"].to_list() == ["yes", "yes", "no"]


@pytest.mark.parametrize("cells", ["1 2 02 3", "1 3 08 12", "12 012 012"])
def test_stray_leading_zeros_are_named_unless_the_role_settles_them(read, cells):
    content = column_of(cells.split())
    with pytest.raises(InputError, match=r"'0\d+' in .* Leading zeros"):
        read(content)
    assert read(content, numbers=["x"])["x"].to_list() == list(map(int, cells.split()))
    assert read(content, categories=["x"])["x"].to_list() == cells.split()


@pytest.mark.parametrize("cells", ["01 02 03 9", "0389 486 4280", "0 01 02 0 0"])
def test_codes_keep_their_zeros(read, cells):
    assert read(column_of(cells.split()))["x"].to_list() == cells.split()


def test_the_row_names_of_r(read):
    written = '"age"\t"sex"\t"died"\n"1"\t50\t"F"\t0\n"3"\t61\t"M"\t1\n'
    assert read(written, columns=["age", "died"]).rows() == [(50, 0), (61, 1)]
    with pytest.raises(InputError, match=r"row\.names = FALSE"):
        read(written.replace('"', ""))
