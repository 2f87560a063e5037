"""Each way of saving a table gives the clean file's result, or a message that settles it."""

import gzip
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path

import duckdb
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from riskset import InputError
from riskset.core.tables import TableOptions, file_rows, find_column, read_table, yes_no

CLEAN = """id,seen,weight,site,visits
007,2020-04-03,71.5,Zürich,1
012,2020-12-25,,"Basel, Stadt",2
100,2021-01-13,1080.25,Genève,
"""
KNOWN = pl.DataFrame(
    {
        "id": ["007", "012", "100"],
        "seen": [date(2020, 4, 3), date(2020, 12, 25), date(2021, 1, 13)],
        "weight": [71.5, None, 1080.25],
        "site": ["Zürich", "Basel, Stadt", "Genève"],
        "visits": [1, 2, None],
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace("; S", ", S").replace('"', "")
SAVED = {
    "clean": CLEAN,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "grouped digits": SEMICOLONS.replace(".", ",").replace("1080", "1.080"),
    "grouped by commas": CLEAN.replace("1080.25", '"1,080.25"'),
    "grouped by spaces": CLEAN.replace("1080", "1\u00a0080"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Weights, as exported\n\n" + CLEAN,
    "title with CRLF": ("Weights\nOn 3 May\n\n" + CLEAN).replace("\n", "\r\n"),
    "title from a spreadsheet": "Weights,,,,\nExported,2021-02-01,,,\n,,,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n0", "\n\n,,,,\n0") + "\n\n",
    "a line of spaces": CLEAN.replace("\n0", "\n  \n0"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "no-break spaces": CLEAN.replace(" Stadt", "\u00a0Stadt"),
    "a space before a quote": '"id", "seen"' + CLEAN.removeprefix("id,seen").replace(',"', ', "'),
    "spaces": SEMICOLONS.replace(";", " ; "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "NA": CLEAN.replace(",,", ",NA,").replace(",\n", ",.\n"),
}


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="table.csv", *, options=None, **how):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, options=TableOptions(**options or {}), **how)

    return save_and_read


def column_of(*cells):
    return "n\tx\n" + "".join(f"{n}\t{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it(read, form):
    assert_frame_equal(read(SAVED[form]), KNOWN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_encodings(read, encoding):
    assert_frame_equal(read(CLEAN.encode(encoding)), KNOWN)
    assert_frame_equal(read(gzip.compress(CLEAN.encode(encoding)), "table.csv.gz"), KNOWN)


def test_another_encoding_can_be_named(read):
    assert read("site\nŁódź\n".encode("cp1250"), options={"encoding": "cp1250"}).item() == "Łódź"
    with pytest.raises(ValueError, match="'hex' is not an encoding"):
        read("a\n1\n", options={"encoding": "hex"})


@pytest.mark.parametrize("label", ["≥5", "Advil™"])
def test_utf8_is_never_taken_for_a_windows_encoding(read, label):
    assert read(f"id,dose\n0,x\n1,{label}\n")["dose"][1] == label


def test_an_accent_past_the_sample_is_refused_with_its_remedy(read, monkeypatch):
    monkeypatch.setattr("riskset.core.table_layout.SAMPLE_SIZE", 100)
    content = column_of(*["Basel"] * 2000, "Genève").encode("cp1252")
    with pytest.raises(InputError, match=r'Row 2,002 .* encoding .* "cp1252"'):
        read(content)
    assert read(content, options={"encoding": "cp1252"})["x"][-1] == "Genève"


def test_only_options_that_were_on_offer_are_a_remedy(tmp_path):
    (tmp_path / "scores.csv").write_text(column_of(1, 2, "high"))
    with pytest.raises(InputError, match=r"Correct or empty those cells\.$"):
        read_table(tmp_path / "scores.csv")


def test_a_path_that_is_no_file(tmp_path):
    for name, message in ("absent", "no file"), ("", "is a folder"), ("x" * 300, "long|no file"):
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name)


def test_a_long_note(read):
    assert read(f'id,note\n1,"{"seen, " * 25_000}"\n', columns=["id"]).item() == 1


def test_a_wide_table_with_long_names(read):
    names = [f"{'measurement_' * 20}{number}" for number in range(600)]
    assert read(f"{','.join(names)}\n{'1,' * 599}2\n", columns=names[-1:]).item() == 2


def test_a_name_is_not_a_pattern(read):
    read("a\n1\n", "t1.csv")
    assert read("a\n2\n", "t[1].csv").item() == 2
    assert read("a\n3\n", "it's *.csv").item() == 3


def test_parquet_and_statistical_packages(tmp_path):
    KNOWN.write_parquet(tmp_path / "table.parquet")
    for name, write in [
        ("table.dta", pyreadstat.write_dta),
        ("table.sav", pyreadstat.write_sav),
        ("table.zsav", partial(pyreadstat.write_sav, compress=True)),
        ("table.xpt", pyreadstat.write_xport),
    ]:
        write(KNOWN, tmp_path / name)
    # The same rows, from write_sas() in R's haven 2.5.5.
    sas = Path(__file__).parent / "data" / "table.sas7bdat.gz"
    (tmp_path / sas.stem).write_bytes(gzip.decompress(sas.read_bytes()))
    for path in tmp_path.iterdir():
        assert_frame_equal(read_table(path), KNOWN)


@pytest.mark.parametrize("kind", ["dta", "sav", "xport"])
def test_a_statistical_file_that_is_cut_short_is_refused(tmp_path, kind):
    path = tmp_path / f"table.{kind.replace('xport', 'xpt')}"
    getattr(pyreadstat, f"write_{kind}")(pl.select(x=pl.int_range(500) / 7), path)
    path.write_bytes(path.read_bytes()[:-1001])
    with pytest.raises(InputError, match=r"(?i)export it again"):
        read_table(path)


def test_parquet_keeps_its_categories_and_gives_durations_in_days(tmp_path):
    path = tmp_path / "table.parquet"
    site = pl.Series(["1", "2"], dtype=pl.Categorical)
    spans = [timedelta(days=30), timedelta(hours=36)]
    pl.DataFrame({"site": site, "time": spans, "codes": [[1], [2]]}).write_parquet(path)
    expected = pl.DataFrame({"site": site, "time": [30.0, 1.5], "codes": [[1], [2]]})
    assert_frame_equal(read_table(path, text=["codes"]), expected)
    with pytest.raises(InputError, match="needs no encoding"):
        read_table(path, options=TableOptions(encoding="cp1250"))


def test_a_databases_interval_is_read_in_days(tmp_path):
    duckdb.sql("SELECT INTERVAL 36 HOUR AS time").write_parquet(str(tmp_path / "table.parquet"))
    assert read_table(tmp_path / "table.parquet").item() == 1.5


def test_a_stray_cell_in_the_far_corner_of_a_sheet_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "table.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1])
        sheet.write("XFD7000", "x")
    with pytest.raises(InputError, match="reaches to XFD7000"):
        read_table(tmp_path / "table.xlsx")


def test_a_first_sheet_of_notes_points_to_the_others(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "table.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["About", "From the clinic"])
        book.add_worksheet("Data").write_row(0, 0, ["time", "event"])
    with pytest.raises(InputError, match=r"'Notes', holds no table.*'Data' with sheet"):
        read_table(path, options=TableOptions())
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(path, options=TableOptions(sheet="data"))


def test_workbook(tmp_path):
    path = tmp_path / "table.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        sheet = book.add_worksheet()
        sheet.write(1, 0, "Weights")
        sheet.write_row(3, 0, KNOWN.columns)
        for row, cells in zip([4, 6, 7], KNOWN.rows(), strict=True):
            sheet.write_row(row, 0, cells)
        other = book.add_worksheet("Small")
        for row, cells in enumerate([("p", "code"), (1.23456789012e-12, "NA"), (0.5, 1.1e16)]):
            other.write_row(row, 0, cells)
    assert_frame_equal(read_table(path), KNOWN)
    assert file_rows(path, [False, True, True]) == f"2 rows (rows 7, 8 of {path})"
    small = read_table(path, columns=["p"], options=TableOptions(sheet="Small"))
    assert small["p"].to_list() == [1.23456789012e-12, 0.5]
    with pytest.raises(InputError, match="no sheet 'Big'"):
        read_table(path, options=TableOptions(sheet="Big"))


@pytest.mark.parametrize(
    "written",
    [
        *("2020-04-23", "2020/4/23", "23/04/2020", "4/23/2020", "23.04.2020", "23-Apr-2020"),
        *("23APR2020", "April 23, 2020", "23 april 2020", "2020-04-23 00:00:00"),
    ],
)
def test_date_spellings(read, written):
    assert read(column_of(written, "NA"))["x"].to_list() == [date(2020, 4, 23), None]


@pytest.mark.parametrize(
    "written", ["2020-04-23T23:30:00.5-05:00", "4/23/2020 11:30 PM", "23APR2020:23:30:00"]
)
def test_times_are_as_written(read, written):
    assert read(column_of(written))["x"].item() == datetime(2020, 4, 23, 23, 30)


def test_an_ambiguous_date_is_settled_by_the_file_or_by_the_user(read):
    ambiguous = column_of("03/04/2020", "05/05/2020")
    with pytest.raises(InputError, match=r"'03/04/2020' in 1 row \(row 2\).*date_order"):
        read(ambiguous)
    assert read(ambiguous, options={"date_order": "mdy"})["x"][0] == date(2020, 3, 4)
    assert read(column_of("03/04/2020", "13/04/2020"))["x"][0] == date(2020, 4, 3)
    assert read("a,x\n04/13/1950,03/04/2020\n")["x"][0] == date(2020, 3, 4)


def test_an_ambiguous_number_is_settled_by_the_file_or_by_the_user(read):
    for ambiguous in column_of("1,234", "12"), "n;x\n1;1.234\n":
        with pytest.raises(InputError, match=r"decimals or thousands.*decimal"):
            read(ambiguous)
    assert read(column_of("1,234"), options={"decimal": ","})["x"].item() == 1.234
    assert read(column_of("1,234"), options={"decimal": "."})["x"].item() == 1234
    assert read("n;x\n0,5;1.234\n")["x"].item() == 1234
    assert read("n;x\n0.5;1.234\n")["x"].item() == 1.234
    assert read("n,x\n1,1.234\n")["x"].item() == 1.234


def test_thousands_points_are_never_read_as_decimals(read):
    tabs = "days\tweight\n1.234\t71,5\n900\t80\n"
    for content in tabs, "code;days\n428.0;1.234\n":
        with pytest.raises(InputError, match="decimals or thousands"):
            read(content, text=["code"])
    assert read(tabs, options={"decimal": ","})["days"].to_list() == [1234, 900]
    with pytest.raises(InputError, match=r"'2\.5'.* in doubt what '1\.234' means"):
        read(column_of("1.234", "2.5"), options={"decimal": ","})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column_of(1, 2, "high", 4), r"'x' of .* holds 'high' in 1 row \(row 4\).*missing"),
        (column_of(1.5, "<0.5", 3), "'<0.5'"),
        (column_of(*range(12), *["not done"] * 30), "'not done' in 30 rows"),
        (column_of(*(f"{n} kg" for n in range(60, 80))), "'60 kg'.*without their unit"),
        (column_of(*(f"${n}.50" for n in range(20))), "without their unit"),
        ("*,b\n1,2\n", "cannot be called"),
        (CLEAN.encode("utf-16-le"), "encoding"),
        (column_of("2020-01-01", "2020-02-30"), "'2020-02-30'.*not a date"),
        (column_of("2020-01-01", "2020-01-02", "unknown"), "'unknown'.*not a date"),
        (column_of("13/04/20"), "two-digit year"),
        (column_of("13/04/2020", "04/13/2020"), "date_order"),
        ("a,b,c\n1,2,3\n1,2,3,4\n1,2,3\n", "Row 3 has more cells"),
        ("a,b,c\n1,2,3\n1,2,3\n1,2", "Row 4 has fewer cells"),
        ('a,b\n1,2\n1,"open\n1,2\n', "quote"),
        ("id,age\na,1\nb,2\nTotal,3\n", "last row .* 'Total'"),
        ("age,Age\n1,2\n", "several columns named 'age'"),
        ("a\tb\nfirst\t5\t6\nsecond\t8\t9\n", "Row 2 .* holds data"),
        ("x\n1,5\n2,5\n", "Row 2 .* holds data"),
        ("\n\n", "is empty"),
        (bytes(range(256)), "encoding"),
        (",".join(map(str, range(20_001))), "limit is 20,000"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_what_cannot_be_read_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.dta", "a.sas7bdat", "a.csv.gz"])
def test_a_damaged_file_is_refused(read, name):
    with pytest.raises(InputError, match=f"Could not read .*{name}"):
        read(CLEAN, name)


def test_a_stray_word_can_be_declared(read):
    content = column_of(1, 2, "High", -99)
    assert read(content, options={"missing": ["high", "-99"]})["x"].to_list() == [1, 2, None, None]
    assert read(content, text=["X"])["x"].to_list() == ["1", "2", "High", "-99"]


def test_stored_numbers_can_be_missing_too(tmp_path):
    pl.Series("x", [7.1, -99], pl.Float32).to_frame().write_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet", options=TableOptions(missing=["-99"]))
    assert table["x"].to_list() == [7.1, None]


def test_categories_stay_as_they_are(read):
    levels = ["None", "1-10", "11-20", "over 20"]
    assert read(column_of(*levels))["x"].to_list() == levels
    assert read(column_of("10 mg", "20 mg"))["x"].to_list() == ["10 mg", "20 mg"]
    for named in [], ["x"]:
        alike = column_of("Zürich 1", "Zu\u0308rich\u00a01")
        assert read(alike, ids=named)["x"].to_list() == ["Zürich 1"] * 2
    assert read(column_of("TRUE", "false", "NA"))["x"].to_list() == [True, False, None]


def test_ids_and_codes_keep_their_digits(read):
    assert read(column_of("10939881000119105", "1"))["x"][0] == "10939881000119105"
    codes = read(column_of("0389", "250.0", "1118084.0", "NA", ""), text=True)["x"]
    assert codes.to_list() == ["0389", "250.0", "1118084", "NA", None]
    ids = read(column_of("12.0", "1e+05", "NA"), ids=["x"])["x"]
    assert ids.to_list() == ["12", "100000", None]
    with pytest.raises(InputError, match=r"'1\.09399E\+16'.*lost its last digits"):
        read(column_of("1", "1.09399E+16"), text=["x"])


def test_chosen_columns_keep_every_row(read):
    table = read("Patient ID,when,x\n1,03/04/2020,\n,,\n2,,5\n", columns=["X"])
    assert table.to_dict(as_series=False) == {"x": [None, 5]}
    assert read("x\n20200403\n", dates=["x"]).item() == date(2020, 4, 3)


def test_columns_are_found_whatever_their_case_and_spaces():
    assert find_column(["Patient ID", "age"], "patient_id") == "Patient ID"
    with pytest.raises(InputError, match=r"t\.csv has no column 'agee'\. Did you mean 'age'"):
        find_column(["Patient ID", "age"], "agee", "t.csv")


def test_yes_and_no(tmp_path):
    assert yes_no(pl.Series([" Yes", "n", "TRUE", "0", "NA"])).to_list() == [1, 0, 1, 0, None]
    assert yes_no(pl.Series([1.0, 0.0])).to_list() == [True, False]
    path = tmp_path / "review.csv"
    path.write_text('Review\n\nid,note,label\n1,"two\nlines",yes\n\n2,,maybe\n')
    with pytest.raises(InputError, match=r"'label' holds 'maybe' in 1 row \(row 6 of"):
        yes_no(read_table(path)["label"], path)
