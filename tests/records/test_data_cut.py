"""A data cut that is too late would add time in which no event could be recorded."""

from datetime import date, timedelta

import ibis
import polars as pl
import pytest

from riskset import InputError, RisksetWarning
from riskset.records.data_cut import Calendar
from tests.records.studies import cohort_of, opened

LAST = date(2015, 12, 31)
DAILY = [LAST - timedelta(day) for day in range(1500)]


def after(*days):
    return [LAST + timedelta(day) for day in days]


def cut_of(dates):
    return Calendar.of(ibis.memtable(pl.DataFrame({"date": dates}).to_arrow())).cut()


@pytest.mark.parametrize(
    "dates",
    [
        DAILY,
        DAILY * 9 + after(90),
        DAILY[:999] + after(3000),  # Too few records to judge.
        [LAST] * 300 + after(200, 900, 3000),  # Thirty patients' baseline, and three outcomes.
        [date(year, 1, 1) for year in range(2000, 2016)] * 999 + after(1),  # A yearly register.
        DAILY * 9 + after(*range(50, 3000, 50)),  # Dense at baseline, and then sparse outcomes.
        DAILY + after(400) * 200,  # A closing record for each patient.
    ],
)
def test_sound_records_end_with_the_latest(dates):
    assert cut_of(dates) == max(dates)


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (
            DAILY * 3 + after(366),
            "end on 2015-12-31, yet 1 record is dated '2016-12-31'.* 366 days",
        ),
        (DAILY * 2 + after(1000, 3000), "2015-12-31, yet 2 records are dated '2024-03-18', '2018"),
        (DAILY * 20 + after(2000) * 30, "30 records are dated '2021-06-22'"),  # One visit's panel.
        ([LAST, date(2091, 1, 1), date(9999, 12, 31)], "future.* '9999-12-31', '2091-01-01'"),
    ],
)
def test_a_cut_that_hangs_on_stray_records_is_refused(dates, message):
    with pytest.raises(InputError, match=rf"{message}.*end in \[follow_up\]"):
        cut_of(dates)


def test_a_trickle_of_records_may_be_outcomes_or_booked_visits():
    dates = DAILY * 30 + after(*range(80, 1600, 80))
    with pytest.warns(RisksetWarning, match="end on 2015-12-31, yet 19 records"):
        assert cut_of(dates) == max(dates)


@pytest.fixture(scope="module")
def mistyped(tmp_path_factory):
    """Records that end in 2015, but for one; deaths are traced to 2018."""
    folder = tmp_path_factory.mktemp("mistyped")
    patients = {"patient_id": [1, 2], "birth_date": DAILY[-1], "death_date": [None, *after(1090)]}
    pl.DataFrame(patients).write_parquet(folder / "patients.parquet")
    events = {"patient_id": [1] * 1500 + [2], "time": DAILY + after(3000)}
    pl.DataFrame(events | {"code": ["IN"] * 1500 + ["OUT"]}).write_parquet(
        folder / "events.parquet"
    )
    return opened("table", folder)


def test_the_study_may_give_the_cut_instead(mistyped):
    with pytest.raises(InputError, match="2024-03-18"):
        cohort_of(mistyped, ["IN"], ["OUT"])
    cohort = cohort_of(mistyped, ["IN"], ["OUT"], end=LAST)
    assert (cohort.table["time"].to_list(), cohort.cautions) == ([1499], ())


def test_an_end_long_after_the_records_is_pointed_out(mistyped):
    with pytest.warns(RisksetWarning, match="no record between 2015-12-31 and then"):
        cohort = cohort_of(mistyped, ["IN"], ["OUT"], end="2018-12-31")
    assert "no record between" in cohort.cautions[0]
    assert not cohort_of(mistyped, ["IN"], "death", end="2018-12-31").cautions
    with pytest.warns(RisksetWarning, match="2099-12-31, but there is no record between 2024"):
        cohort_of(mistyped, ["IN"], ["OUT"], end="2099-12-31")
