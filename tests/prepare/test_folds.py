import numpy as np
import pytest

import riskset as rs
from riskset.prepare.folds import assign_folds


def outcome_of(events):
    return rs.outcome(np.arange(len(events)) + 1.0, events)


def test_each_cause_and_the_rows_are_shared_out_evenly():
    events = np.repeat([0, 1, 2], [61, 7, 23])
    fold = assign_folds(outcome_of(events), 5, cause=2)
    for counts in [np.bincount(fold), *(np.bincount(fold[events == k]) for k in range(3))]:
        assert len(counts) == 5
        assert np.ptp(counts) <= 1


def test_a_patients_rows_stay_together_and_every_fold_has_an_event():
    groups = np.tile([f"p{k}" for k in range(20)], 3)
    events = np.zeros(60, int)
    events[[40, 41, 42, 43]] = 1
    events[:10] = 2
    fold = assign_folds(outcome_of(events), 4, groups=groups)
    assert (fold.reshape(3, 20) == fold[:20]).all()
    assert sorted(fold[events == 1]) == [0, 1, 2, 3]


def test_the_seed_decides():
    y = outcome_of(np.arange(50) % 2)
    assert (assign_folds(y, 3) == assign_folds(y, 3)).all()
    assert (assign_folds(y, 3) != assign_folds(y, 3, random_state=1)).any()


@pytest.mark.parametrize(
    "options", [{"groups": [1, 1, 2, 3, 4]}, {"weights": np.array([1.0, 0, 1, 1, 1])}]
)
def test_fewer_events_than_folds_is_refused(options):
    with pytest.raises(rs.InputError, match="Only 2 patients had an event of cause 1"):
        assign_folds(outcome_of([1, 1, 1, 0, 0]), 3, **options)


@pytest.mark.parametrize("n_folds", [1, 2.5, "3"])
def test_the_number_of_folds_is_checked(n_folds):
    with pytest.raises(rs.InputError, match="whole number from 2"):
        assign_folds(outcome_of([1, 1, 1, 0, 0]), n_folds)
