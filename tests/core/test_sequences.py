import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.model_selection import train_test_split

import riskset as rs

PATIENTS = {"patient_id": ["b", "none", "a"], "age": [60, 70, None], "sex": ["F", "M", None]}
RECORDS = pl.DataFrame(
    [
        ("a", -3, "x", None, "9"),
        ("b", 5, "late", None, "stay"),
        ("b", -2, "x", 1.5, "stay"),
        ("b", -30, "y", None, None),
        ("b", -30, "y", None, None),
        ("b", 0, "z", None, None),
        ("b", 20, "x", None, "check"),
        ("a", -9, "z", None, "stay"),
    ],
    schema=["patient_id", "day", "code", "value", "visit_id"],
    orient="row",
)


@pytest.fixture
def sequences():
    return rs.VisitSequences.from_frames(PATIENTS, RECORDS, through=30)


def nested(sequences):
    names = sequences.code_names.gather(sequences.codes).to_list()
    bounds, patients = sequences.visit_offsets, sequences.patient_offsets
    visits = [(day, names[bounds[v] : bounds[v + 1]]) for v, day in enumerate(sequences.visit_days)]
    return [visits[patients[i] : patients[i + 1]] for i in range(len(sequences))]


def test_visits_are_grouped_within_patient_in_time_order_and_keep_duplicates(sequences):
    assert nested(sequences) == [
        [(-30, ["y", "y"]), (-2, ["x", "late"]), (0, ["z"]), (20, ["x"])],
        [],
        [(-9, ["z"]), (-3, ["x"])],
    ]


@pytest.mark.parametrize("blank", ["", " "])
def test_a_blank_visit_id_is_no_visit_id(sequences, blank):
    records = RECORDS.with_columns(pl.col("visit_id").fill_null(blank))
    assert nested(rs.VisitSequences.from_frames(PATIENTS, records, 30)) == nested(sequences)


def test_history_drops_the_late_codes_of_a_long_stay(sequences):
    assert nested(sequences.history())[0] == [(-30, ["y", "y"]), (-2, ["x"]), (0, ["z"])]
    counts = sequences.code_counts().toarray()
    assert dict(zip(sequences.code_names, counts[0], strict=True)) == {
        "late": 0,
        "x": 1,
        "y": 2,
        "z": 1,
    }


def test_moving_the_prediction_time_moves_days_and_age(sequences):
    later = sequences.at(10)
    assert nested(later)[0] == [(-40, ["y", "y"]), (-12, ["x", "late"]), (-10, ["z"])]
    assert later.patients["age"][0] == pytest.approx(60 + 10 / 365.25)
    with pytest.raises(rs.InputError, match="stop at day 30"):
        sequences.at(31)


@given(st.data())
def test_cutting_grouped_visits_equals_cutting_before_grouping(data):
    record = st.tuples(
        st.sampled_from("ab"),
        st.integers(-5, 5),
        st.sampled_from("xyz"),
        st.sampled_from([None, "1", "2"]),
    )
    schema = {"patient_id": str, "day": int, "code": str, "visit_id": str}
    records = pl.DataFrame(data.draw(st.lists(record, max_size=20)), schema, orient="row")
    day = data.draw(st.integers(-5, 5))
    known = records.filter(pl.col("day") <= day).with_columns(pl.col("day") - day)
    whole = rs.VisitSequences.from_frames(PATIENTS, records, through=5)
    assert nested(whole.at(day)) == nested(rs.VisitSequences.from_frames(PATIENTS, known))


def test_landmark_keeps_those_at_risk_and_restarts_the_clock(sequences):
    y = rs.outcome([25, 10, 40], [1, 1, 0], entry=[0, 0, 15])
    stacked, restarted = sequences.landmark(y, [10, 20])
    assert stacked.patients["patient_id"].to_list() == ["b", "b", "a"]
    assert restarted.tolist() == [(15, 1), (5, 1), (20, 0)]
    assert stacked.visit_counts.tolist() == [3, 4, 2]
    with pytest.raises(rs.InputError, match="Nobody is at risk"):
        sequences.landmark(rs.outcome([1, 2, 3], [1, 0, 1]), 10)


@pytest.mark.parametrize(
    ("day", "event", "steps"), [(20, 1, 1), (21, 1, 2), (19, 0, 0), (20, 0, 1)]
)
def test_an_event_falls_in_the_step_after_the_last_earlier_visit(sequences, day, event, steps):
    assert sequences[0].in_visits(rs.outcome([day], [event])).tolist() == [(steps, event)]


def test_limits_keep_the_latest_visits_with_their_own_days(sequences):
    assert nested(sequences.limited(2, 1))[0] == [(-2, ["x"]), (0, ["z"]), (20, ["x"])]


def test_rows_are_selected_as_in_an_array(sequences):
    whole = nested(sequences)
    assert nested(sequences[[2, 0, 2]]) == [whole[2], whole[0], whole[2]]
    assert nested(sequences[1:]) == nested(sequences[np.array([False, True, True])]) == whole[1:]
    assert nested(sequences[-1]) == [whole[2]]
    train, _, rows, _ = train_test_split(sequences, np.arange(3), random_state=0)
    assert nested(train) == [whole[row] for row in rows]


def test_frames_round_trip_from_pandas(sequences):
    again = rs.VisitSequences.from_frames(
        pd.DataFrame(PATIENTS), sequences.to_frame().to_pandas(), through=30
    )
    assert_frame_equal(again.to_frame(), sequences.to_frame())
    assert "1 patient without a visit" in repr(again)


@pytest.mark.parametrize(
    ("patients", "records", "message"),
    [
        (PATIENTS, RECORDS, "later than 0 in 2 rows"),
        ({"patient_id": ["a"]}, RECORDS, "not in patients, in 6 rows"),
        ({"patient_id": ["a", "a"]}, RECORDS, "repeats in 2 rows"),
        (PATIENTS, RECORDS.drop("code"), "no column 'code'"),
        (PATIENTS, RECORDS.with_columns(day=None), "day is missing in 8 rows"),
        (PATIENTS, RECORDS.with_columns(day=pl.date(2020, 1, 1)), "day must be numbers"),
    ],
)
def test_bad_tables_are_refused(patients, records, message):
    with pytest.raises(rs.InputError, match=message):
        rs.VisitSequences.from_frames(patients, records)
