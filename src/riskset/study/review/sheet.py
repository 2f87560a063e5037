"""The review sheet. Users keep these files, so its columns never change their name or meaning.

A spreadsheet strips leading zeros, rounds long numbers and rewrites dates. So a row is identified
by `chart`, and its dates are held in `window`: both are text that it leaves alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from riskset.cohort import Cohort
from riskset.core.errors import InputError, listing
from riskset.core.export import write_table
from riskset.core.table_files import folded, open_table
from riskset.core.tables import file_rows, find_column, read_table, yes_no
from riskset.core.workbooks import other_sheets

ANSWER = "had_event"
FIXED_ANSWER = "had_event_by_fixed_date"
WINDOWS = {ANSWER: "window", FIXED_ANSWER: "fixed_window"}
"""Each question's column, and the column of the dates that it asks about."""

_DESIGN = ("sampling_probability", "screen", "charts_drawn", "screen_positives", "cohort_size")
_CODED = "coded_cases"  # Optional: the first sheets lack it, and users may delete it.
_CHART = "id " + pl.col("patient_id").str.strip_chars()
_REDRAW = "Restore the study and records from which the sheet was drawn, or draw a new one."
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_LIKE_A_DATE = rf"(?i)^(\d{{1,4}}([-/:]\d{{1,4}}){{1,2}}|({_MONTHS})-?\d{{1,4}})$"
_LONGEST_SHOWN_WHOLE = 1e11  # A spreadsheet saves longer numbers with as few as three digits.


@dataclass(frozen=True)
class Reviews:
    """The answers to one question.

    Attributes
    ----------
    table
        In cohort order: `answer` (null unless reviewed), and for patients on the sheet their
        `sampling_probability` and the `screen` under which they were drawn. Rows left blank or
        deleted lower every probability in their part of the screen by the same factor.
    screen_positives, screen_negatives
        How many the cohort had at the draw.
    """

    path: Path
    table: pl.DataFrame
    screen_positives: int
    screen_negatives: int

    def check_screen(self, screen: pl.Series, *, or_wider: bool = False) -> None:
        """Refuse a sheet that was not drawn under this screen, or one that includes it."""
        drawn = self.table["screen"] == 1
        moved = screen & ~drawn if or_wider else screen != drawn
        if moved.any() or screen.sum() > self.screen_positives:
            raise InputError(
                f"The screen has changed since {self.path} was drawn, or the sheet is another "
                "study's. Restore the codes of the outcome and screen, or draw a new sheet."
            )


def window(first: pl.Expr, last: pl.Expr) -> pl.Expr:
    """The days that a question covers, both included."""
    return pl.format("{} to {}", first, last)


def blank_sheet(
    cohort: Cohort, questions: dict[str, pl.Series], screen: pl.Series, drawn: pl.DataFrame
) -> pl.DataFrame:
    """The chosen patients' rows. `questions` maps an answer's column to every patient's window."""
    blank, positives = pl.lit(None, pl.String), int((drawn["chosen"] & screen).sum())
    asked = [
        column
        for answer, windows in questions.items()
        for column in (windows.alias(WINDOWS[answer]), blank.alias(answer))
    ]
    return cohort.table.select(
        _CHART.alias("chart"),
        "patient_id",
        *asked,
        notes=blank,
        sampling_probability=drawn["sampling_probability"].round_sig_figs(6),
        screen=screen.cast(pl.Int8),
        charts_drawn=pl.when(screen).then(positives).otherwise(drawn["chosen"].sum() - positives),
        screen_positives=screen.sum(),
        cohort_size=len(cohort),
        **{_CODED: (pl.col("event") == 1).sum()},
    ).filter(drawn["chosen"])


def check_unused(path: Path) -> None:
    """Refuse to write over anything but a sheet that no one has written in."""
    if not path.exists() or not path.stat().st_size:
        return
    ours = set(map(folded, ("chart", "patient_id", *WINDOWS.values(), *_DESIGN, _CODED)))
    try:
        file = open_table(path)
        find_column(file.columns, "chart")
        entries = file.frame([name for name in file.columns if folded(name) not in ours])
        unused = not any(column.cast(pl.String).str.len_bytes().sum() for column in entries)
    except InputError:
        unused = False
    if not unused:
        raise InputError(f"{path} holds answers or other work, which is kept. Choose another name.")


def write_sheet(sheet: pl.DataFrame, path: str | Path) -> None:
    """Write a sheet as CSV or Parquet, but never over one that has answers."""
    check_unused(Path(path))
    write_table(sheet, Path(path))


def read_reviews(path: Path, cohort: Cohort, question: str, windows: pl.Series) -> Reviews:
    """The answers in one column, which must be about the `windows` that the study now has."""
    if not path.exists():
        raise InputError(f"There is no sheet {path}. Draw it with riskset review, and fill it in.")
    sheet = _Sheet(path, question)
    sheet.check_against_other_question()
    patients = cohort.table.select("patient_id", chart=_CHART, expected=windows)
    rows = sheet.rows.join(patients, "chart", "left", maintain_order="left")
    sheet.refuse(rows["patient_id"].is_null(), "The patient is not in the cohort", _REDRAW)
    sheet.refuse(
        rows["answer"].is_not_null() & (rows["window"] != rows["expected"]),
        f"The answer is about another {WINDOWS[question]} than the study now has",
        _REDRAW,
    )
    size, screen_positives = rows["cohort_size", "screen_positives"].min().row(0)
    if len(cohort) > size:
        raise InputError(
            f"The cohort has grown from {size:,} to {len(cohort):,} patients since {path} was "
            f"drawn, and the new ones had no chance of review. {_REDRAW}"
        )
    departed = size - len(cohort)
    if question == FIXED_ANSWER:  # For the other question, the screen must match exactly.
        sheet.check_outcome(int((cohort.table["event"] == 1).sum()), departed)
    merged = rows.group_by("patient_id").agg(pl.col("answer").max(), pl.col(_DESIGN).first())
    if not merged.filter(screen=1)["answer"].count():
        raise InputError(
            f"No screen-positive in {path} has an answer under {question!r}. Write yes or no there."
        )
    merged = merged.with_columns(_chance_of_an_answer(departed))
    table = cohort.align(merged).select("answer", "sampling_probability", "screen")
    return Reviews(path, table, screen_positives, size - screen_positives)


def _chance_of_an_answer(departed: int) -> pl.Expr:
    """A draw's chances, scaled to the answers that its part of the screen has.

    A deleted row was not reviewed, unless its patient may be among those who have `departed` from
    the cohort. The rows of two draws, pasted into one sheet, together stand for the cohort once.
    """
    planned = pl.col("charts_drawn")
    drawn = pl.min_horizontal(planned, pl.max_horizontal(pl.len(), planned - departed))
    answered = (pl.col("answer").count() / drawn).over("screen")
    return (pl.col("sampling_probability") * answered.replace(0, None)).clip(upper_bound=1)


class _Sheet:
    """A sheet's rows in file order, checked as far as they can be without the cohort."""

    def __init__(self, path: Path, question: str) -> None:
        self._path, self._question = path, question
        self._file = open_table(path)
        text = ["chart", WINDOWS[question], question]
        self._require_columns([*text, *_DESIGN])
        cells = read_table(path, text=text, numbers=_DESIGN, columns=[*text, *_DESIGN])
        cells.columns = ["chart", "window", "answer", *_DESIGN]
        if cells.is_empty():
            raise InputError(f"{path} has no rows. Draw the sheet again with riskset review.")
        numbers = pl.col(_DESIGN).cast(pl.Float64, strict=False)
        self.rows = cells.with_columns(numbers).cast(dict.fromkeys(_DESIGN[1:], pl.Int64))
        probability = self.rows["sampling_probability"]
        self.refuse(
            self.rows.drop("answer").select(pl.any_horizontal(pl.all().is_null())).to_series()
            | ~probability.is_between(0, 1, closed="right")
            | ~self.rows["screen"].is_in([0, 1]),
            f"One of chart, {WINDOWS[question]}, {', '.join(_DESIGN)} is empty or altered",
            "Only drawn charts can be used, with those cells as riskset review wrote them.",
        )
        self._check_ids()
        self._read_answers(question)

    def refuse(self, faulty: pl.Series, problem: str, remedy: str) -> None:
        if (faulty := faulty.fill_null(False)).any():
            charts = self.rows["chart"].filter(faulty).drop_nulls().unique(maintain_order=True)
            which = f": {listing(charts, 3)}" if len(charts) else ""
            raise InputError(f"{problem}, in {file_rows(self._path, faulty)}{which}. {remedy}")

    def check_against_other_question(self) -> None:
        """One answer often settles the other. Skipping just those would select on the outcome."""
        (other,) = set(WINDOWS) - {self._question}
        if folded(other) not in map(folded, self._file.columns):
            return
        second = _Sheet(self._path, other).rows["answer"].alias(other)
        both = self.rows.rename({"answer": self._question}).with_columns(second)
        both = both.with_columns(pl.col(*WINDOWS).max().over("chart"))
        self.refuse(
            both[FIXED_ANSWER] > both[ANSWER],
            f"{FIXED_ANSWER!r} is yes, but {ANSWER!r}, whose window includes it, is no",
            "Settle which is right.",
        )
        own = pl.col(self._question)
        skipped = own.is_null() & pl.col(other).is_not_null() & (own.count().over("screen") > 0)
        self.refuse(
            both.select(skipped).to_series(),
            f"{other!r} is answered but {self._question!r} is blank",
            "Answer both questions about a chart, or clear both.",
        )

    def check_outcome(self, coded: int, departed: int) -> None:
        """Outcomes in one cohort share their windows, but seldom their number of `coded` cases."""
        if folded(_CODED) not in map(folded, self._file.columns):
            return
        then = read_table(self._path, columns=[_CODED]).to_series().cast(pl.Int64, strict=False)
        if len(other := then.filter(~then.is_between(coded, coded + departed))):
            raise InputError(
                f"{self._path} was drawn when {other[0]:,} patients had the coded outcome, and "
                f"this study has {coded:,}. Name this outcome's sheet. If the reviewers did judge "
                f"this outcome, and only its rules have changed, delete the column {_CODED}."
            )

    def _require_columns(self, names: Iterable[str]) -> None:
        present = {folded(name) for name in self._file.columns}
        if absent := [name for name in ("patient_id", *names) if folded(name) not in present]:
            raise InputError(
                f"{self._path} has no column {listing(absent)}. Use a sheet that riskset review "
                "drew for a study with this section, and keep all of its columns."
                f"{other_sheets(self._path)}"
            )

    def _check_ids(self) -> None:
        """`patient_id` may differ from `chart` only as a spreadsheet would have changed it."""
        names = [find_column(self._file.columns, name) for name in ("chart", "patient_id")]
        raw = self._file.frame(names).select(pl.all().cast(pl.String).str.strip_chars())
        shown = raw.filter(pl.nth(0) != "").to_series(1).str.strip_chars_start("'")
        drawn = self.rows["chart"].str.strip_prefix("id ").str.strip_chars_start("'")
        number = drawn.cast(pl.Float64, strict=False)
        change = (shown.str.replace(",", ".").cast(pl.Float64, strict=False) - number).abs()
        same_number = change <= 0.01 * number.abs() * (number.abs() >= _LONGEST_SHOWN_WHOLE)
        like_a_date = drawn.str.contains(_LIKE_A_DATE)
        self.refuse(
            ~(drawn.eq_missing(shown) | same_number.fill_null(False) | like_a_date),
            "patient_id is unknown, or belongs to another chart",
            "Restore it, and sort whole rows, never single columns.",
        )

    def _read_answers(self, question: str) -> None:
        written = self.rows["answer"]
        answers = yes_no(written.alias(question), self._path)
        self.refuse(
            answers.is_null() & written.is_not_null(),
            f"Column {question!r} holds no yes or no",
            "Write yes or no (or 1 or 0), or leave the cell empty if the chart was not reviewed.",
        )
        self.rows = self.rows.with_columns(answer=answers.cast(pl.Int8))
        answer = pl.col("answer")
        self.refuse(
            self.rows.select((answer.min() != answer.max()).over("chart")).to_series(),
            f"One patient has both yes and no under {question!r}",
            "Settle which is right.",
        )
