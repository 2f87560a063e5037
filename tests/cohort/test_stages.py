"""Transition rows from records made by hand, and against a walk over the days."""

from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError

from riskset import InputError
from riskset.cohort.stages import StageRules, build_transitions
from tests.cohort.inline import Event, cohort_of, records_of
from tests.cohort.twin import CUT, random_records

KIDNEY = StageRules(
    stages={
        "3": ["N18.3*"],
        "4": [{"codes": ["N18.4"]}, {"codes": ["EGFR"], "below": 30}],
        "5": [{"codes": ["N18.5"]}, {"codes": ["EGFR"], "below": 15}],
    }
)


def rows_of(records, cohort, rules):
    found = {}
    for patient, *stay in build_transitions(records, cohort, rules).iter_rows():
        found.setdefault(patient, []).append(tuple(stay))
    return found


def test_each_awkward_path_gives_the_rows_worked_out_by_hand():
    cases = {
        "in order": (
            [(100, "N18.4"), (150, "N18.4"), (200, "N18.5")],
            [("3", "4", 0, 100), ("4", "5", 100, 200), ("5", "death", 200, 300)],
        ),
        "skips, then back": (
            [(100, "N18.5"), (150, "N18.4")],
            [("3", "5", 0, 100), ("5", None, 100, 1000)],
        ),
        "two in a day": (
            [(100, "N18.4"), (100, "N18.5")],
            [("3", "5", 0, 100), ("5", None, 100, 1000)],
        ),
        "by value": (
            [(50, "EGFR", 30), (60, "EGFR", 29), (70, "EGFR", 50), (80, "EGFR", 14)],
            [("3", "4", 0, 60), ("4", "5", 60, 80), ("5", None, 80, 1000)],
        ),
        "day of death": ([(300, "N18.4")], [("3", "4", 0, 299.5), ("4", "death", 299.5, 300)]),
        "after death": ([(301, "N18.4")], [("3", "death", 0, 300)]),
        "before index": ([(-50, "N18.4")], [("4", None, 0, 1000)]),
        "on index": ([(0, "N18.5")], [("5", None, 0, 1000)]),
        "last day": ([(1000, "N18.4"), (1001, "N18.5")], [("3", "4", 0, 1000)]),
        "dies unobserved": ([], [("3", None, 0, 1000)]),
    }
    events = [Event(p, *e) for p, (own, _) in cases.items() for e in [(0, "N18.31"), *own]]
    deaths = dict.fromkeys(["in order", "day of death", "after death"], 300)
    records = records_of(events, deaths=deaths | {"dies unobserved": 1001})
    outcome = {"event": {"codes": ["N18.4"]}, "prevalent": "keep"}
    cohort = cohort_of(records, {"index": ["N18.3*"]}, outcome)
    assert rows_of(records, cohort, KIDNEY) == {p: rows for p, (_, rows) in cases.items()}
    states = build_transitions(records, cohort, KIDNEY)["to"].dtype.categories
    assert states.to_list() == ["3", "4", "5", "death"]


@pytest.mark.parametrize("with_periods", [False, True])
def test_rows_agree_with_a_walk_over_the_days(with_periods):
    events, others = random_records(1, with_periods)
    records = records_of(events, CUT, **others)
    cohort = cohort_of(records, outcome={"event": "death"})
    codes = ["OUT", "RIVAL", "BAR"]
    rules = StageRules(stages={code: [code] for code in codes})
    assert with_periods == (cohort.table["entry"].max() > 0)
    expected = {}
    for patient in cohort.table.iter_rows(named=True):
        name, entry, end = (patient[key] for key in ("patient_id", "entry", "time"))
        index = min(e.day for e in events if e.patient_id == name and e.code == "IN")
        own = [(e.day - index, e.code) for e in events if e.patient_id == name and e.code in codes]
        path = []
        for day in range(entry, end + 1):
            state = max((codes.index(code) + 1 for when, code in own if when <= day), default=0)
            if not path or rules.states[state] != path[-1][0]:
                path.append((rules.states[state], day - 0.5 * (patient["event"] and day == end)))
        path.append(("death" if patient["event"] else None, end))
        stays = pairwise(path)
        expected[name] = [(a, b, start, stop) for (a, start), (b, stop) in stays if start < stop]
    assert np.mean([len(rows) > 1 for rows in expected.values()]) > 0.1
    assert rows_of(records, cohort, rules) == expected


def test_a_stage_that_matches_no_record_is_refused():
    records = records_of([("a", 0, "IN"), ("a", 5, "OUT")])
    with pytest.raises(InputError, match="the stage 'late'"):
        build_transitions(records, cohort_of(records), StageRules(stages={"late": ["OTU"]}))


@pytest.mark.parametrize("stages", [{}, {"Death": ["A"]}, {"no stage": ["A"]}])
def test_stages_need_names_of_their_own(stages):
    with pytest.raises(ValidationError, match="stage"):
        StageRules(stages=stages)
