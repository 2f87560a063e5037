import csv
from contextlib import nullcontext
from datetime import date

import polars as pl
import pytest
import xlsxwriter

import riskset as rs
from riskset.study.review.sheet import ANSWER, FIXED_ANSWER, blank_sheet, read_reviews, write_sheet
from tests.cohort.inline import cohort_of, records_of

IDS = ["007", "7", "1-2", "=1+1", "12345678901234567", "abc"]
WINDOW = "2010-01-02 to 2012-09-27"
HEADER = "chart,patient_id,window,had_event,notes,"
HEADER += "sampling_probability,screen,charts_drawn,screen_positives,cohort_size"
FIXED_WINDOWS = pl.Series(["2010-01-02 to 2011-01-01"] * 6)


@pytest.fixture(scope="module")
def cohort():
    return cohort_of(records_of([(i, 0, "IN") for i in IDS] + [("abc", 5, "OUT")]))


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "review.csv"


def blank(cohort):
    drawn = pl.DataFrame({"chosen": [True] * 6, "sampling_probability": 0.5})
    return blank_sheet(cohort, {ANSWER: pl.Series([WINDOW] * 6)}, drawn["chosen"], drawn)


def row(patient="abc", answer="yes", shown=None, window=WINDOW, design="0.5,1,1,6,6"):
    return f"id {patient},{shown or patient},{window},{answer},,{design}"


def read(sheet, cohort, *rows):
    if rows:
        sheet.write_text("\n".join([HEADER, *rows]) + "\n")
    found = read_reviews(sheet, cohort, ANSWER, pl.Series([WINDOW] * 6)).table
    answered = found.with_columns(cohort.table["patient_id"]).drop_nulls("answer")
    return {r["patient_id"]: (r["answer"], r["sampling_probability"]) for r in answered.to_dicts()}


def test_the_stored_layout_still_opens(sheet, cohort):
    """Users keep sheets like this one. It must be read the same way by every release."""
    sheet.write_text(
        "chart,patient_id,window,had_event,fixed_window,had_event_by_fixed_date,notes,"
        "sampling_probability,screen,charts_drawn,screen_positives,cohort_size\n"
        f"id abc,abc,{WINDOW},yes,2010-01-02 to 2011-01-01,no,unsure,0.25,1,1,1,6\n"
        f"id 7,7,{WINDOW},0,2010-01-02 to 2011-01-01,,,0.2,0,1,1,6\n"
    )
    assert read(sheet, cohort) == {"abc": (1, 0.25), "7": (0, 0.2)}
    fixed = read_reviews(sheet, cohort, FIXED_ANSWER, FIXED_WINDOWS)
    assert fixed.table.drop_nulls("answer").rows() == [(0, 0.25, 1)]


@pytest.mark.parametrize(
    ("size", "coded", "fits"), [(6, 1, True), (6, 2, False), (7, 2, True), (7, 0, False)]
)
def test_a_sheet_drawn_for_another_outcome_is_refused(sheet, cohort, size, coded, fits):
    """The cohort has one coded case, and may have lost another with each patient who left."""
    header = HEADER.replace("window,had_event", f"fixed_window,{FIXED_ANSWER}")
    line = row(window=FIXED_WINDOWS[0], design=f"0.5,1,1,3,{size}")
    sheet.write_text(f"{header},coded_cases\n{line},{coded}\n")
    with nullcontext() if fits else pytest.raises(rs.InputError, match="this outcome's sheet"):
        assert read_reviews(sheet, cohort, FIXED_ANSWER, FIXED_WINDOWS).table["answer"].sum() == 1


def test_what_is_written_has_no_formula_and_reads_back(sheet, cohort):
    write_sheet(blank(cohort).with_columns(had_event=pl.lit("no")), sheet)
    header, *rows = csv.reader(sheet.read_text().splitlines())
    assert ",".join(header) == f"{HEADER},coded_cases"
    assert not any(cell.startswith("=") for cells in rows for cell in cells)
    assert read(sheet, cohort) == dict.fromkeys(IDS, (0, 0.5))


def test_a_sheet_survives_a_spreadsheet(sheet, cohort):
    """Ids become numbers and dates, rows are sorted, and a European locale saves the file."""
    shown = {"abc": "abc", "12345678901234567": "1,23457E+16", "1-2": "01. Feb", "007": "7"}
    answers = "YES", " No ", "TRUE", "0"
    lines = [HEADER.replace(",", ";")] + [
        f"id {patient};{cell};{WINDOW};{answer};;0,125;1;4;6;6"
        for (patient, cell), answer in zip(shown.items(), answers, strict=True)
    ]
    sheet.write_text("\r\n".join([*lines, ";;;;;;;;;"]), encoding="utf-8-sig")
    assert read(sheet, cohort) == {i: (a, 0.125) for i, a in zip(shown, (1, 0, 1, 0), strict=True)}


def test_a_sheet_saved_as_a_workbook(tmp_path, cohort):
    filled = blank(cohort).filter(pl.col("patient_id").is_in(["7", "007"]))
    filled = filled.with_columns(patient_id=7, had_event=pl.Series([1, 0]), seen=date(2024, 3, 4))
    filled.write_excel(tmp_path / "review.xlsx")
    assert read(tmp_path / "review.xlsx", cohort) == {"7": (1, 0.5 / 3), "007": (0, 0.5 / 3)}


def test_blanks_are_not_reviewed_and_agreeing_duplicates_count_once(sheet, cohort):
    answers = ("abc", "yes"), ("abc", "1"), ("abc", ""), ("7", "")
    found = read(sheet, cohort, *(row(*answer, design="0.5,1,2,6,6") for answer in answers))
    assert found == {"abc": (1, 0.25)}


def test_a_deleted_row_counts_as_blank_unless_its_patient_may_have_left(sheet, cohort):
    assert read(sheet, cohort, row(design="0.5,1,4,6,6")) == {"abc": (1, 0.125)}
    assert read(sheet, cohort, row(design="0.5,1,4,9,9")) == {"abc": (1, 0.5)}
    reviews = read_reviews(sheet, cohort, ANSWER, pl.Series([WINDOW] * 6))
    assert (reviews.screen_positives, reviews.screen_negatives) == (9, 0)


def test_two_draws_in_one_sheet_stand_for_the_cohort_once(sheet, cohort):
    """One of six was drawn, and then two of six. So each chart stands for two patients."""
    second = [row(patient, design="0.333333,1,2,6,6") for patient in ("7", "007")]
    found = read(sheet, cohort, row(design="0.166667,1,1,6,6"), *second)
    assert [chance for _, chance in found.values()] == pytest.approx([0.5] * 3, abs=1e-5)


def test_reviewers_may_add_a_title_and_columns_and_move_the_rest(sheet, cohort):
    names = ["Reviewer", "date seen", *HEADER.upper().replace("_", " ").split(",")[::-1]]
    lines = ["Heart failure charts: batch 1", "", ",".join(names)]
    for patient, answer, seen in ("007", "Y", "03/04/2024"), ("abc", "n", "?"), ("7", " ", ""):
        lines.append(
            ",".join(["AB", seen, *row(patient, answer, design="0.5,1,3,6,6").split(",")[::-1]])
        )
    sheet.write_text("\n".join(lines), encoding="cp1252")
    assert read(sheet, cohort) == {"007": (1, 0.5 * 2 / 3), "abc": (0, 0.5 * 2 / 3)}
    with pytest.raises(rs.InputError, match="holds answers"):
        write_sheet(blank(cohort), sheet)


@pytest.mark.parametrize(
    ("answers", "message"),
    [(("no", None), "is blank, in 1 row .row 3 "), (("no", "yes"), "includes it, is no.*row 3 ")],
)
def test_the_two_answers_about_a_chart_go_together(sheet, cohort, answers, message):
    filled = blank(cohort)[:2].with_columns(
        fixed_window=FIXED_WINDOWS[:2],
        had_event=pl.Series(["yes", answers[0]]),
        had_event_by_fixed_date=pl.Series(["yes", answers[1]]),
    )
    write_sheet(filled, sheet)
    with pytest.raises(rs.InputError, match=message):
        read_reviews(sheet, cohort, FIXED_ANSWER, FIXED_WINDOWS)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (row("nobody"), "not in the cohort, in 1 row .row 3 "),
        (row("7", shown="nobody"), "patient_id is unknown.* .row 3 "),
        (row("7", shown="8"), "patient_id is unknown"),
        (",7,,yes,,,,,,", "empty or altered, in 1 row .row 3 "),
        (row("7", design="0,1,1,6,6"), "empty or altered"),
        (row(answer="no"), "both yes and no.*rows 2, 3 "),
        (row("7", "maybe"), "'maybe' in 1 row .row 3 "),
        (row("7", "?"), "1 row .row 3 .*leave the cell empty"),
        (row("7", design="0.5,2,1,6,6"), "empty or altered"),
        (row("7", "NA"), "no yes or no, in 1 row .row 3 "),
        (row("7", window="2010-01-02 to 2011-01-01"), "another window.*row 3 "),
        (row("7", design="0.5,1,1,5,5"), "grown from 5 to 6"),
    ],
)
def test_faults_give_the_row(sheet, cohort, second, message):
    with pytest.raises(rs.InputError, match=message):
        read(sheet, cohort, row(), second)


def test_a_missing_sheet_or_question(sheet, cohort):
    with pytest.raises(rs.InputError, match="Draw it with riskset review"):
        read(sheet, cohort)
    write_sheet(blank(cohort), sheet)
    with pytest.raises(rs.InputError, match=r"review\.csv has an answer under 'had_event'"):
        read(sheet, cohort)
    with pytest.raises(rs.InputError, match="no column 'fixed_window'"):
        read_reviews(sheet, cohort, FIXED_ANSWER, FIXED_WINDOWS)


@pytest.mark.parametrize(
    "content",
    [f"{HEADER}\n{row(answer='0')}\n", f"{HEADER},seen\n{row(answer='')},x\n", "a,b\n1,2\n"],
)
def test_only_an_untouched_sheet_is_overwritten(sheet, cohort, content):
    write_sheet(blank(cohort), sheet)
    write_sheet(blank(cohort), sheet)
    sheet.write_text(content)
    with pytest.raises(rs.InputError, match="holds answers"):
        write_sheet(blank(cohort), sheet)
    assert sheet.read_text() == content


def test_a_sheet_on_a_later_tab_is_pointed_out(tmp_path, cohort):
    with xlsxwriter.Workbook(path := tmp_path / "review.xlsx") as book:
        book.add_worksheet("Read me").write_column(0, 0, ["Instructions", "Read the chart"])
        book.add_worksheet("Charts").write_row(0, 0, HEADER.split(","))
    with pytest.raises(rs.InputError, match=r"tab \('Charts'\), move that tab to the front\.$"):
        read(path, cohort)
