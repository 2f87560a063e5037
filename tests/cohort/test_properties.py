import numpy as np
import pytest
from polars.testing import assert_frame_equal

from riskset.cohort import (
    CohortRules,
    FeatureRules,
    FollowUpRules,
    OutcomeRules,
    build_features,
    eligible_patients,
)
from tests.cohort.inline import ORIGIN, Event, cohort_of, labels, on, records_of
from tests.cohort.twin import CUT, DAYS, random_records, random_rules, slow_cohort, slow_eligible

SEEDS = range(12)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_rules_agree_with_a_loop_over_patients_and_days(seed):
    events, others = random_records(seed, with_periods=seed % 2)
    rules = random_rules(seed)
    cohort = cohort_of(records_of(events, CUT, **others), *rules)
    assert labels(cohort, "index_date", "entry", "time", "event") == slow_cohort(
        events, others, *rules
    )
    assert cohort.attrition["excluded"].sum() + len(cohort) == len(others["births"])


def test_the_random_rules_use_every_key():
    drawn = zip(*(random_rules(seed) for seed in SEEDS), strict=True)
    for section, rules in zip((CohortRules, OutcomeRules, FollowUpRules), drawn, strict=True):
        assert set(section.model_fields) - set().union(*rules) <= {"index", "name"}


def test_the_patients_to_predict_for_agree_with_the_loop():
    events, others = random_records(0, with_periods=False)
    rules = {"delay": "9d", "washout": "5d"}
    found = eligible_patients(
        records_of(events, CUT, **others),
        CohortRules(index=["IN"], **rules),
        OutcomeRules(event=["OUT"]),
    )
    starts = {patient: start for patient, start, *_ in slow_eligible(events, others, rules, {})}
    assert labels(found, "index_date") == {p: (on(i),) for p, (_, i) in starts.items() if i <= CUT}


@pytest.mark.parametrize(
    ("seed", "rules"),
    [(0, {"confirm_within": "20d"}), (1, {"delay": "5d", "when_eligible": True, "washout": "9d"})],
)
def test_records_after_the_index_date_change_no_feature(seed, rules):
    rng = np.random.default_rng(seed)
    events, others = random_records(seed, with_periods=False)
    others["deaths"] = {}

    def measurement(patient, first_day):
        day, value = int(rng.integers(first_day, first_day + DAYS)), float(rng.integers(9))
        return Event(patient, day, rng.choice(["EGFR", "BMI", "NEED"]), value, int(rng.integers(3)))

    events += [measurement(patient, 0) for patient in others["births"] for _ in range(8)]
    recipe = FeatureRules(
        windows=["10d", "all"],
        per_source=6,
        named={
            "bar": {"codes": ["BAR"], "lookback": "9d"},
            "visits": {"codes": ["VISIT"], "take": "count"},
            "egfr": {"codes": ["EGFR"], "take": "latest"},
        },
    )

    def study(events):
        records = records_of(events, 9 * DAYS, **others)
        cohort = cohort_of(records, rules, {"event": "death"})
        return labels(cohort, "index_date"), build_features(records, cohort, recipe).frame()

    indexes, features = study(events)
    index = {patient: (day - ORIGIN).days for patient, (day,) in indexes.items()}
    past = [event for event in events if event.day <= index.get(event.patient_id, -1)]
    future = [measurement(patient, day + 1) for patient, day in index.items() for _ in range(3)]
    future += [Event(p, day + 1, code) for p, day in index.items() for code in ("BAR", "NEW")]
    new_indexes, new_features = study(past + future[::2] + future[1::4])
    assert min(features.shape) > 12
    assert new_indexes == indexes
    assert_frame_equal(new_features, features)
