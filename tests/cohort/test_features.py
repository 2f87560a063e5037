import pickle

import numpy as np
import pytest

from riskset import InputError, RisksetWarning
from riskset.cohort import (
    ExposureRules,
    FeatureColumn,
    FeatureRules,
    assign_exposure,
    build_features,
)
from tests.cohort.inline import Event, cohort_of, excluded, on, records_of


def egfr(patient, day, value, hour=0):
    return Event(patient, day, "EGFR", value, hour, "LOINC", "measurement")


def study_of(events, patients="abcd", **others):
    records = records_of([(patient, 0, "IN") for patient in patients] + events, **others)
    return records, cohort_of(records, outcome={"event": "death"})


@pytest.fixture(scope="module")
def study():
    events = [("a", -30, "I10"), ("b", -31, "I10"), ("c", 1, "I10"), ("a", 1, "FUTURE")]
    events += [("d", 0, "ONLY_D"), ("a", -1, "AB"), ("b", -1, "AB"), ("c", -1, "AB")]
    events += [egfr("a", 0, 90, hour=8), egfr("a", 0, 50, hour=9), egfr("a", 1, 10)]
    events += [egfr("b", -40, 61), egfr("b", -40, 62), egfr("b", -2, None), egfr("c", -2, None)]
    static = {"race": ["x", "y", "x", None], "moved": [on(1)] * 4, "age": [70] * 4}
    static["chart"] = ["K-17", "K-52", "K-88", "K-90"]  # No identifier may become a feature.
    return study_of(events, births={"a": on(-1461)}, static=static)


@pytest.fixture(scope="module")
def features(study):
    named = {
        "recent": {"codes": ["I10"], "lookback": "30d"},
        "low": {"codes": ["EGFR"], "below": 60},
        "egfr": {"codes": ["EGFR"], "take": "latest"},
        "tests": {"codes": ["EGFR"], "take": "count"},
    }
    return build_features(*study, FeatureRules(named=named, min_patients=1, windows=["30d", "all"]))


def test_expert_columns(features):
    frame = features.frame(features.expert)
    assert frame["age"][0] == 4
    assert frame.drop("age").to_dict(as_series=False) == {
        "sex": ["F"] * 4,
        "race": ["x", "y", "x", None],
        "recent": [1, 0, 0, 0],
        "low": [1, 0, 0, 0],
        "egfr": [50, 62, None, None],
        "tests": [1, 2, 1, 0],
    }


def test_data_driven_columns(features):
    columns = features.choose()
    assert features.frame(columns).to_dict(as_series=False) == {
        "condition/ICD10/AB": [1, 1, 1, 0],
        "condition/ICD10/I10": [1, 1, 0, 0],
        "condition/ICD10/ONLY_D": [0, 0, 0, 1],
        "measurement/LOINC/EGFR": [50, 62, None, None],
        "condition/ICD10/I10 (last 30 days)": [1, 0, 0, 0],
        "measurement/LOINC/EGFR (last 30 days)": [1, 1, 1, 0],
    }
    assert [column.label for column in columns[:2]] == ["ICD10 AB", "Essential hypertension"]
    assert not any(column.expert for column in columns)


@pytest.mark.parametrize("rows", [np.array([0, 2]), np.array([True, False, True, False])])
def test_only_training_rows_choose_columns(features, rows):
    copy = pickle.loads(pickle.dumps(features))
    assert [column.code for column in copy.choose(rows)] == ["I10", "EGFR"]


@pytest.mark.parametrize(
    ("rules", "codes"),
    [
        ({"per_source": 1}, ["AB", "EGFR"]),
        ({"per_source": "all", "min_patients": 3}, ["AB"]),
        ({"omit": [{"codes": ["AB"]}, {"codes": ["EGFR"], "above": 0}]}, ["I10", "ONLY_D", "EGFR"]),
    ],
)
def test_least_missing_rule(study, rules, codes):
    features = build_features(*study, FeatureRules(**{"min_patients": 1, "static": []} | rules))
    assert [column.code for column in features.choose()] == codes


def test_a_new_patient_may_have_none_of_the_stored_codes(features):
    new = build_features(*study_of([], "z"), features.rules, features.choose())
    assert not any(new.frame(features.choose()).row(0))


def test_stored_columns_are_rebuilt_from_new_records(features):
    columns = features.expert + features.choose()
    stored = [FeatureColumn.model_validate_json(column.model_dump_json()) for column in columns]
    new = study_of([("z", -100, "I10"), ("z", 0, "NEW")], "z", static={"race": ["y"]})
    frame = build_features(*new, features.rules, stored).frame(stored)
    assert frame.schema == features.frame().schema
    assert frame.row(0)[1:] == ("F", "y", 0, 0, None, 0, 0, 1, 0, None, 0, 0)


@pytest.mark.parametrize(
    ("event", "patients", "message"),
    [
        (Event("0", -1, "I10", system="ICD-10"), 1, "any of 6 .* 'condition/ICD-10/I10' instead"),
        (Event("0", -1, "38341003"), 10, "any of 6 stored features"),
        (Event("0", -1, "I10"), 100, "any of 2 stored features .'measurement/LOINC/EGFR'"),
    ],
)
def test_new_records_that_are_coded_differently_are_pointed_out(features, event, patients, message):
    new = study_of([event], map(str, range(patients)))
    with pytest.warns(RisksetWarning, match=message):
        build_features(*new, features.rules, features.choose())


def test_an_empty_cohort_has_empty_features(study):
    records, _ = study
    nobody = cohort_of(records, {"min_age": 100}, {"event": "death"})
    assert build_features(records, nobody).frame().height == 0


def test_an_unknown_static_column_is_refused(study):
    with pytest.raises(InputError, match="Did you mean 'race'"):
        build_features(*study, FeatureRules(static=["rase"]))


@pytest.mark.parametrize(
    ("feature", "message"),
    [(["I1O"], "No record matches 'x'"), ({"codes": "I10", "take": "latest"}, "No patient has a")],
)
def test_a_named_feature_that_finds_nothing_is_pointed_out(study, feature, message):
    with pytest.warns(RisksetWarning, match=message):
        build_features(*study, FeatureRules(named={"x": feature}, per_source=0))


def test_a_column_with_one_value_is_no_exposure(study):
    with pytest.raises(InputError, match="has 1 value"):
        assign_exposure(*study, ExposureRules(column="sex"))


def test_exposure_is_fixed_on_the_index_date_and_counts_who_is_left_out(study):
    groups = {"first": {"codes": ["I10"], "lookback": "30d"}, "second": ["I10", "ONLY_D"]}
    exposure = assign_exposure(*study, ExposureRules(groups=groups, reference="second"))
    assert exposure.levels == ["second", "first"]
    assert exposure.group.to_list() == [None, "second", None, "second"]
    assert exposure.counts["patients"].to_list() == [2, 0, 1, 1]
    assert excluded(study[1].without(exposure.left_out)) == {
        "In no exposure group": 1,
        "In several exposure groups": 1,
    }


@pytest.mark.parametrize(
    ("rules", "groups"),
    [
        ({"groups": {"yes": ["I10"]}, "otherwise": "no"}, ["yes", "yes", "no", "no"]),
        ({"column": "race"}, ["x", "y", "x", None]),
    ],
)
def test_exposure_against_everyone_else_or_by_a_column(study, rules, groups):
    assert assign_exposure(*study, ExposureRules(**rules)).group.to_list() == groups
