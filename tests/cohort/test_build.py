from datetime import date

import polars as pl
import pytest
from pydantic import ValidationError

from riskset import InputError, RisksetWarning
from riskset.cohort import (
    CodeSet,
    CohortRules,
    FollowUpRules,
    OutcomeRules,
    eligible_patients,
    summarize_codes,
    summarize_visits,
)
from tests.cohort.inline import cohort_of, excluded, labels, on, records_of

DEATH = {"event": "death"}


def test_follow_up_ends_at_the_earliest_ending_and_ties_go_to_the_event():
    patients = ["outcome", "tie", "rival", "death", "posthumous", "stop", "max", "cut"]
    events = [(patient, 950 if patient == "cut" else 0, "IN") for patient in patients]
    events += [("outcome", 100, "OUT"), ("posthumous", 31, "OUT"), ("max", 101, "OUT")]
    events += [("tie", 20, "OUT"), ("tie", 20, "RIVAL"), ("rival", 20, "RIVAL")]
    events += [("stop", -5, "STOP"), ("stop", 40, "STOP"), ("death", 30, "STOP")]
    deaths = {"tie": 20, "rival": 20, "death": 30, "posthumous": 30, "cut": 1001}
    cohort = cohort_of(
        records_of(events, deaths=deaths),
        outcome={"name": "stroke", "competing": {"transplant": {"codes": ["RIVAL"]}}},
        follow_up={"max": "100d", "stop": {"codes": ["STOP"]}},
    )
    assert cohort.table.columns[:6] == [
        "patient_id",
        "index_date",
        "entry",
        "time",
        "event",
        "reason",
    ]
    assert labels(cohort, "time", "event", "reason", "observation_end", "potential_end") == {
        "outcome": (100, 1, "stroke", on(100), on(100)),
        "tie": (20, 1, "stroke", on(20), on(100)),
        "rival": (20, 3, "transplant", on(20), on(100)),
        "death": (30, 2, "death", on(30), on(100)),
        "posthumous": (30, 2, "death", on(30), on(100)),
        "stop": (40, 0, "stop code", on(40), on(40)),
        "max": (100, 0, "maximum follow-up", on(100), on(100)),
        "cut": (50, 0, "data cut", on(1000), on(1000)),
    }
    assert cohort.causes == {1: "stroke", 2: "death", 3: "transplant"}
    assert cohort.outcome.dtype.names == ("time", "event")
    assert (cohort.follow_up.until, cohort.follow_up.end) == ("data_end", on(1000))
    assert cohort.counts["Censored, with a later death on record"] == 1
    assert "8 patients: stroke 2, death 2, transplant 1, censored 3" in repr(cohort)


def test_death_as_the_outcome_wins_a_tie_with_a_competing_event():
    records = records_of([("a", 0, "IN"), ("a", 5, "RIVAL")], deaths={"a": 5})
    assert labels(cohort_of(records, None, DEATH | {"competing": ["RIVAL"]})) == {"a": (5, 1)}


def test_prevalent_cases_are_counted_and_one_day_of_follow_up_is_enough():
    events = [(patient, 10, "IN") for patient in ("before", "same day", "next day", "dies")]
    events += [("before", 9, "OUT"), ("same day", 10, "OUT"), ("next day", 11, "OUT")]
    events += [("brief", 999, "IN"), ("at cut", 1000, "IN"), ("never", 0, "VISIT")]
    cohort = cohort_of(records_of(events, deaths={"dies": 10}))
    assert labels(cohort) == {"next day": (1, 1), "brief": (1, 0)}
    assert cohort.attrition.rows() == [
        ("Patients in the records", 0, 7),
        ("No index code", 1, 6),
        ("Prior outcome, on or before the index date", 2, 4),
        ("Died on or before the index date", 1, 3),
        ("No follow-up after the index date", 1, 2),
    ]


def test_no_rule_asks_for_a_minimum_of_follow_up():
    with pytest.raises(ValidationError, match="Extra inputs"):
        FollowUpRules(min="30d")
    assert labels(cohort_of(records_of([("a", 999, "IN")]), None, DEATH)) == {"a": (1, 0)}


def test_a_stop_code_on_the_day_of_the_index_code_leaves_nothing_to_follow():
    events = [("a", 0, "IN"), ("a", 0, "STOP"), ("b", 0, "IN"), ("b", -1, "STOP")]
    cohort = cohort_of(records_of(events), None, DEATH, {"stop": ["STOP"]})
    assert labels(cohort) == {"b": (1000, 0)}


def test_readmission_runs_from_the_discharge_that_is_first_in_time():
    stays = [(200, 210), (0, 7), (25, 30)]
    events = [
        ("a", day, code) for stay in stays for day, code in zip(stay, ["OUT", "IN"], strict=True)
    ]
    cohort = cohort_of(records_of(events), outcome={"prevalent": "keep"})
    assert labels(cohort, "index_date", "time", "event") == {"a": (on(7), 18, 1)}


def test_an_outcome_on_the_index_date_that_excludes_nobody_is_still_counted():
    cohort = cohort_of(records_of([("a", 0, "IN"), ("a", 0, "OUT")]), None, {"prevalent": "keep"})
    assert labels(cohort) == {"a": (1000, 0)}
    assert cohort.counts["Outcome on the index date, not counted"] == 1


def test_the_confirming_record_is_the_index_so_no_time_is_immortal():
    days = {"twice": [0, 30], "same day": [0, 0], "too late": [0, 31], "later pair": [0, 50, 60]}
    events = [(patient, day, "IN") for patient in days for day in days[patient]]
    cohort = cohort_of(records_of(events), {"confirm_within": "30d"}, DEATH)
    assert labels(cohort, "index_date") == {"twice": (on(30),), "later pair": (on(60),)}


def test_a_placeholder_for_a_date_starts_no_follow_up():
    days = {"placeholder": (date(1900, 1, 1) - on(0)).days, "in the womb": -200, "born": 0}
    records = records_of(
        [(patient, day, "IN") for patient, day in days.items()], births=dict.fromkeys(days, on(0))
    )
    cohort = cohort_of(records, outcome=DEATH)
    assert set(labels(cohort)) == {"in the womb", "born"}
    assert excluded(cohort) == {"Index date over two years before birth": 1}


def test_ages_change_on_birthdays():
    births = {
        "17": date(1992, 1, 2),
        "18": date(1992, 1, 1),
        "80": date(1929, 1, 2),
        "81": date(1929, 1, 1),
        "9": None,
    }
    records = records_of([(patient, 0, "IN") for patient in births], births=births)
    cohort = cohort_of(records, {"min_age": 18, "max_age": 80}, DEATH)
    assert list(labels(cohort)) == ["18", "80"]
    assert excluded(cohort) == {"No birth date": 1, "Younger than 18": 1, "Older than 80": 1}


def test_the_period_that_holds_the_index_or_comes_next_sets_entry_and_exit():
    periods = [("second", -90, -50), ("second", 0, 70), ("second", 80, 500), ("gone", -90, 9)]
    periods += [("renewed", 0, 50), ("renewed", 51, 90), ("renewed", 60, 70)]
    periods += [("late", 40, 300), ("already", 40, 300), ("closed", 0, 60)]
    events = [(patient, 10, "IN") for patient, *_ in periods]
    events += [("second", 90, "OUT"), ("late", 41, "OUT"), ("already", 40, "OUT")]
    cohort = cohort_of(records_of(events, periods=periods, deaths={"closed": 60, "renewed": 91}))
    assert labels(cohort, "entry", "time", "event", "potential_end") == {
        "second": (0, 60, 0, on(70)),
        "renewed": (0, 80, 0, on(90)),
        "late": (30, 31, 1, on(300)),
        "closed": (0, 50, 2, None),
    }
    assert excluded(cohort) == {
        "Not observed on or after the index date": 1,
        "Event before entering observation": 1,
    }
    assert sorted(cohort.outcome["entry"]) == [0, 0, 0, 30]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, {"a": (0, 90), "b": (0, 90)}),
        ({"late_entry": "first_visit"}, {"a": (0, 90), "b": (5, 90)}),
        ({"late_entry": "first_visit", "washout": "5d"}, {"a": (0, 90)}),
    ],
)
def test_a_period_begins_at_the_first_visit_only_on_request(rules, expected):
    events = [("a", 5, "VISIT"), ("a", 10, "IN"), ("b", 10, "IN"), ("b", 15, "VISIT")]
    records = records_of(events, periods=[("a", 0, 100), ("b", 0, 100)])
    assert labels(cohort_of(records, rules, DEATH), "entry", "time") == expected


def test_grace_observes_the_dead_and_the_living_alike():
    events = [(p, day, code) for p in "abc" for day, code in [(0, "IN"), (100, "VISIT")]]
    records = records_of([*events, ("c", 140, "VISIT")], deaths={"b": 130, "c": 131})
    unequal = cohort_of(records, None, DEATH, {"until": "last_visit"})
    alike = cohort_of(records, None, DEATH, {"until": "last_visit", "grace": "30d"})
    assert labels(unequal) == {"a": (100, 0), "b": (130, 1), "c": (131, 1)}
    assert labels(alike) == {"a": (130, 0), "b": (130, 1), "c": (130, 0)}
    assert alike.counts["Index date before the first visit"] == 3


def test_nobody_qualifying_gives_an_empty_table_and_its_attrition():
    records = records_of([("a", 0, "IN"), ("b", 5, "OUT")])
    cohort = cohort_of(records, {"min_age": 100})
    assert cohort.table.is_empty()
    assert cohort.table.schema == cohort_of(records).table.schema
    assert excluded(cohort) == {"No index code": 1, "Younger than 100": 1}
    with pytest.raises(InputError, match="Younger than 100"):
        _ = cohort.outcome


def test_nobody_having_a_confirmed_index_is_no_error():
    records = records_of([("a", 0, "IN"), ("b", 5, "OUT")])
    cohort = cohort_of(records, {"confirm_within": "1y"}, None, {"gap": "1y"})
    assert excluded(cohort) == {"No confirmed index code": 2}
    assert not any(cohort.counts.values())


def test_an_exclusion_that_matches_no_record_is_pointed_out():
    with pytest.warns(RisksetWarning, match="No record matches 'cancer'"):
        cohort_of(records_of([("a", 0, "IN")]), {"exclude": {"cancer": ["C50*"]}}, DEATH)


@pytest.mark.parametrize(
    ("cut", "follow_up", "message"),
    [(None, {}, "no data cut"), (9, {"until": "observation_end"}, "no observation periods")],
)
def test_an_end_that_the_records_lack_is_refused(cut, follow_up, message):
    with pytest.raises(InputError, match=message):
        cohort_of(records_of([("a", 0, "IN")], cut), None, DEATH, follow_up)


def test_patients_to_predict_for_need_no_follow_up_and_no_outcome_codes():
    records = records_of([("today", 990, "IN"), ("tomorrow", 991, "IN")])
    rules = CohortRules(index=["IN"], delay="10d"), OutcomeRules(event=["OUT"])
    patients = eligible_patients(records, *rules)
    assert labels(patients, "index_date") == {"today": (on(1000),)}
    assert len(eligible_patients(records, *rules, end=on(1001))) == 2


def test_summaries_are_open_at_the_start_and_closed_at_the_end():
    events = [("a", 0, "IN"), ("b", 0, "IN"), ("other", 1, "X"), ("a", 5, "OUT")]
    events += [("a", day, code) for day in (-3, 0, 7, 7, 20, 21) for code in ("X", "VISIT")]
    records = records_of(events, deaths={"a": 20})
    cohort, codes = cohort_of(records), CodeSet(codes=["X"])
    during = summarize_codes(records, cohort, codes, after=0, through="observation_end")
    assert during.rows() == [("a", on(7), 7, 2), ("b", None, None, 0)]
    assert summarize_codes(records, cohort, codes).row(0) == ("a", on(-3), -3, 2)
    assert summarize_visits(records, cohort, after=-3, through=7).row(0) == ("a", on(0), 0, 2)
    for window in {"after": 30}, {"after": "1y"}, {"through": float("inf")}:
        with pytest.raises(InputError, match="through"):
            summarize_codes(records, cohort, ["X"], **window)
    fewer = cohort.without({"Called a": pl.col("patient_id") == "a"})
    assert fewer.attrition.row(-1) == ("Called a", 1, 1)
