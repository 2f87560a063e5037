import functools
import math

import ibis
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pydantic import ValidationError

import riskset as rs
from riskset.cohort.sequences import SequenceRules, build_sequences
from tests.cohort.inline import Event, cohort_of, records_on, tables_of

# Each record with its visit id. Both patients enter on day 10, and a has the outcome on day 50.
RECORDS = [
    (Event("a", 1, "early", hour=20), "9"),
    (Event("a", 2, "x", hour=8), None),
    (Event("a", 2, "EGFR", 61.5, hour=20, system="LOINC", source="measurement"), None),
    (Event("a", 2, "y", hour=21), "9"),
    (Event("a", 10, "IN", hour=23), "1"),
    (Event("a", 11, "late"), "1"),
    (Event("a", 49, "eve"), None),
    (Event("a", 50, "OUT"), "2"),
    (Event("a", 60, "after"), "3"),
    (Event("b", 10, "IN", hour=23), "1"),
    (Event("b", 10, "x", hour=23, system="CPT", source="procedure"), "1"),
    (Event("c", 0, "x"), "1"),
]


@functools.cache
def records_and_cohort(rows):
    tables = tables_of([event for event, _ in rows])
    visit_ids = pl.Series([visit for _, visit in rows], dtype=pl.String)
    tables["events"] = tables["events"].with_columns(visit_id=visit_ids)
    records = records_on({name: ibis.memtable(table.to_arrow()) for name, table in tables.items()})
    return records, cohort_of(records)


def sequences_of(rows=RECORDS, through=0.0, **rules):
    return build_sequences(*records_and_cohort(tuple(rows)), SequenceRules(**rules), through)


def visits(sequences, patient="a"):
    own = sequences.to_frame().filter(patient_id=patient)
    grouped = own.group_by("visit_id", maintain_order=True).agg(pl.min("day"), "code")
    return [(day, [c.split("/")[1] for c in codes]) for _, day, codes in grouped.iter_rows()]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, [(-9, ["early", "y"]), (-8, ["x", "EGFR"])]),
        ({"grouping": "encounter"}, [(-9, ["early", "y"]), (-8, ["x"]), (-8, ["EGFR"])]),
        ({"grouping": "same_day"}, [(-9, ["early"]), (-8, ["x", "EGFR", "y"])]),
        ({"grouping": "time_window"}, [(-9, ["early", "x", "EGFR"]), (-8, ["y"])]),
        (
            {"grouping": "time_window", "window_hours": 12},
            [(-9, ["early", "x"]), (-8, ["EGFR", "y"])],
        ),
        ({"lookback": "8d"}, [(-8, ["x", "EGFR"]), (-8, ["y"])]),
        ({"sources": ["Measurement", "condition"]}, [(-9, ["early", "y"]), (-8, ["EGFR", "x"])]),
        ({"omit": {"codes": ["e*", "x"]}}, [(-8, ["EGFR"]), (-8, ["y"])]),
    ],
)
def test_grouping_is_within_patient_and_after_the_cut(rules, expected):
    sequences = sequences_of(**rules)
    assert visits(sequences) == [*expected, (0, ["IN"])]
    assert len(visits(sequences, "b")) == 1


def test_codes_carry_their_system_and_value_and_patients_their_age():
    sequences = sequences_of()
    assert {"CPT/x", "ICD10/x"} <= set(sequences.code_names)
    assert sequences.to_frame().drop_nulls().rows() == [("a", 1, -8, "LOINC/EGFR", 61.5)]
    age = pytest.approx(60.03, abs=0.01)
    assert sequences.patients.rows() == [("a", age, "F"), ("b", age, "F")]


def test_later_records_are_gathered_on_request_and_end_with_follow_up():
    assert visits(sequences_of(through=1))[-1] == (0, ["IN", "late"])
    whole = sequences_of(through=math.inf)
    assert visits(whole)[-1] == (39, ["eve"])
    assert_frame_equal(whole.history().to_frame(), sequences_of().to_frame())


@pytest.mark.parametrize("grouping", ["hybrid", "encounter", "same_day", "time_window"])
def test_neither_file_order_nor_later_records_change_a_sequence(grouping):
    changed = [*reversed(RECORDS), (Event("a", 11, "new"), "9"), (Event("b", 11, "new"), None)]
    assert_frame_equal(
        sequences_of(changed, grouping=grouping).to_frame(),
        sequences_of(grouping=grouping).to_frame(),
    )


def test_a_patient_without_visits_is_kept():
    assert sequences_of(sources=["procedure"]).visit_counts.tolist() == [0, 1]
    with pytest.warns(rs.RisksetWarning, match="None of the 2 patients"):
        empty = sequences_of(omit={"codes": ["IN", "x"]}, lookback="0d", grouping="time_window")
    assert empty.visit_counts.tolist() == [0, 0]


def test_rules_that_cannot_apply_are_refused():
    with pytest.raises(ValidationError, match="applies only"):
        SequenceRules(window_hours=24)
    with pytest.raises(rs.InputError, match="Did you mean 'procedure'"):
        sequences_of(sources=["condition", "procedures"])
    with pytest.raises(rs.InputError, match="through must be"):
        sequences_of(through=-1)
