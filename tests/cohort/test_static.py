"""Undated columns of the patients table must not give the future away."""

import pytest

from riskset import RisksetWarning
from riskset.cohort import FeatureRules, build_features
from riskset.records.column_names import tells_future
from tests.cohort.inline import cohort_of, records_of

PATIENTS = [f"{number:02}" for number in range(40)]
DEAD = 15  # The first of them.

SAFE = {
    "smoker": [1] * 13 + [0] * 24 + [1] * 3,  # Strong, but no more than a risk factor.
    "registered": [2005] * 20 + [2010] * 20,
    "resected": [0] * 12 + [1] * 28,  # Nobody survives without it.
    "age_group": ["60-69", "70-79"] * 20,
    "birth_year": [1940, 1950] * 20,
    "grams": [2050, 3400] * 20,
}
LEAKING = {
    "ursache": ["I21", "C34"] * 5 + [None] * 30,
    "verstorben": [True] * DEAD + [False] * 25,
    "lebensjahre": [70.5 + k for k in range(DEAD)] + [None] * 25,
    "moved": [2005, 2011] * 20,
    "seen": [20090301, 20120301] * 20,
    "left": ["2009-03-01", "2012-03-01"] * 20,
    "Age": [70, 71] * 20,
    "n_followup_visits": [1, 2] * 20,
}


def test_columns_about_the_future_are_features_only_on_request():
    deaths = dict.fromkeys(PATIENTS[:DEAD], 50)
    records = records_of([(p, 0, "IN") for p in PATIENTS], deaths=deaths, static=SAFE | LEAKING)
    cohort = cohort_of(records, outcome={"event": "death"})
    with pytest.warns(RisksetWarning, match=".*".join([*LEAKING, r"static in \[features\]"])):
        features = build_features(records, cohort, FeatureRules(per_source=0))
    assert features.frame().columns == ["age", "sex", *SAFE]
    asked = build_features(records, cohort, FeatureRules(per_source=0, static=["moved"]))
    assert asked.frame().columns == ["age", "moved"]


def test_which_names_tell_the_future():
    later = ["causeOfDeath", "DECEASED", "vital_status", "hospital_expire_flag", "status", "COD"]
    later += ["age_last_seen", "current_age", "last_hba1c", "OS_MONTHS", "Follow-up days", "event"]
    earlier = ["smoking_status", "stage", "pack_years", "end_stage_renal_disease", "studied"]
    earlier += ["baseline_age", "birth_year", "postal_code", "language", "fundus"]
    earlier += ["age_group", "age_at_diagnosis", "full_time", "cancer_survivor", "falls_last_year"]
    assert [name for name in later + earlier if tells_future(name)] == later
