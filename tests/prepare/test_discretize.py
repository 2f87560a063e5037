import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.pipeline import make_pipeline

import riskset as rs
from tests.models.cox_tables import cohort


def test_bins_by_hand():
    X = {"x": [6, 1, 2, 3, None, 4, 5], "flag": [0, 1] * 3 + [1], "text": [*"abab", None, *"ab"]}
    binned = rs.Discretizer(3).fit_transform(X)
    assert binned.schema["x"] == pl.Enum(["<= 2", "2 to 4", "> 4", "missing"])
    assert binned["x"].to_physical().to_list() == [2, 0, 0, 1, 3, 1, 2]
    assert binned["flag"].to_list() == X["flag"]
    assert binned["text"][4] == "missing"


def test_a_flag_with_gaps_gets_a_missing_level():
    binned = rs.Discretizer().fit_transform({"flag": [True, None, False]})
    assert binned["flag"].to_list() == ["1", "missing", "0"]


values = st.lists(st.none() | st.integers(-2, 2) | st.floats(-1e9, 1e9), min_size=1, max_size=40)


@given(values, values, st.integers(2, 6))
def test_new_rows_only_get_levels_that_training_had(train, new, n_bins):
    train, new = ({"x": pl.Series(v, dtype=pl.Float64)} for v in (train, new))
    discretizer = rs.Discretizer(n_bins).fit(train)
    seen, binned = discretizer.transform(train)["x"], discretizer.transform(new)["x"]
    assert not binned.has_nulls()
    assert seen.n_unique() <= n_bins + 1
    if seen.dtype == pl.Enum:
        assert set(seen) == set(seen.dtype.categories)


def test_a_mostly_zero_column_keeps_its_tail():
    for column in ([0] * 960 + list(range(1, 41)), [50] * 960 + list(range(1, 41))):
        assert rs.Discretizer().fit_transform({"x": column})["x"].n_unique() == 2


def test_in_a_pipeline_the_lowest_bin_is_the_reference():
    X, y = cohort()
    pipeline = make_pipeline(rs.Discretizer(4), rs.Cox()).fit(X.to_pandas(), y)
    assert len(pipeline[-1].terms_) == 4
    assert pipeline[-1].terms_[2].startswith("age[> ")
    assert pipeline[-1].coef_[2] > 0.5
    assert np.isfinite(pipeline.predict({"age": [None, -5, 500], "male": [1, None, 0]})).all()


@pytest.mark.parametrize("n_bins", [1, 2.5, 1000])
def test_bad_bin_counts(n_bins):
    with pytest.raises(rs.InputError, match="n_bins"):
        rs.Discretizer(n_bins).fit({"x": [1, 2]})


def test_a_sparse_table_too_large_to_bin_is_refused():
    with pytest.raises(rs.InputError, match="cells"):
        rs.Discretizer().fit(sparse.csc_array((10**8, 11)))
