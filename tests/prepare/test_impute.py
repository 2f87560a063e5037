import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline

import riskset as rs
from riskset.prepare.impute import _outcome_predictors
from riskset.prepare.impute_chain import ColumnCoding
from riskset.prepare.impute_matching import Donors


def tables(n=1500, seed=0):
    """A full table, and the same with gaps that are likelier in the old."""
    rng = np.random.default_rng(seed)
    age, noise = rng.normal(size=(2, n))
    full = pl.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["f", "m"], n),
            "lab": np.exp(age + noise / 2),
            "visits": rng.poisson(np.exp(age / 2)),
            "flag": age + rng.normal(size=n) > 0,
            "stage": np.array(["low", "mid", "high"])[np.digitize(rng.normal(age), [-0.5, 0.7])],
        }
    )
    kept = {name: rng.normal(age, 2) < 0.8 for name in ("lab", "visits", "flag", "stage")}
    return full, full.with_columns(pl.when(pl.Series(k)).then(name) for name, k in kept.items())


FULL, GAPS = tables()
Y = rs.outcome(np.arange(1500) % 50, np.arange(1500) % 2)


@pytest.fixture(scope="module")
def imputer():
    return rs.ChainedImputer(3, 3, log="skewed").fit(GAPS)


def test_gaps_get_observed_values_and_the_rest_is_untouched(imputer):
    completed = imputer.imputations(GAPS)
    assert len(completed) == 3
    assert not completed[0].equals(completed[1])
    assert_frame_equal(completed[0], imputer.transform(GAPS))
    assert completed[0].schema == FULL.schema
    for given_column, column in zip(GAPS, completed[0], strict=True):
        assert (given_column == column).all()
        assert set(column) <= set(given_column.drop_nulls())


@pytest.mark.parametrize("new_patients", [False, True])
def test_imputed_values_follow_the_hidden_ones(new_patients):
    (full, gaps), imputer = tables(10_000), rs.ChainedImputer(2, 3, log=["lab"])
    completed = pl.concat(imputer.fit_imputations(gaps))
    if new_patients:
        full, gaps = tables(10_000, seed=1)
        completed = pl.concat(imputer.imputations(gaps))
    for name, value in [
        ("lab", pl.col("lab").log()),
        ("flag", pl.col("flag").cast(pl.Int8)),
        ("stage", (pl.col("stage") == "high").cast(pl.Int8)),
    ]:
        hidden = gaps[name].is_null()
        measures = value.mean().alias("mean"), value.std().alias("sd"), pl.corr(value, "age")
        truth = full.filter(hidden).select(measures).row(0)
        found = completed.filter(np.resize(hidden, len(completed))).select(measures).row(0)
        # Sampling error on 3,600 hidden values; ignoring age would miss the correlation by 0.5.
        assert found == pytest.approx(truth, abs=0.05)


def test_a_row_is_completed_the_same_alone_as_in_a_batch(imputer):
    batch = imputer.imputations(GAPS)[2]
    assert_frame_equal(imputer.imputations(GAPS.reverse())[2].reverse(), batch)
    for row in range(8):
        assert_frame_equal(imputer.imputations(GAPS[row : row + 1])[2], batch[row : row + 1])
    assert imputer.transform(GAPS[:0]).shape == (0, 6)


def test_pandas_and_arrays_work_too(imputer):
    assert imputer.transform(GAPS.to_pandas()).rows() == imputer.transform(GAPS).rows()
    completed = rs.ChainedImputer(1, 1).fit_transform(GAPS["age", "lab"].to_numpy())
    assert np.isfinite(completed.to_numpy()).all()


def test_a_column_complete_in_training_is_imputed_for_new_patients(imputer):
    guessed = imputer.transform(FULL.with_columns(age=None, sex=None))
    assert np.corrcoef(guessed["age"], FULL["age"])[0, 1] > 0.6
    assert set(guessed["sex"]) == {"f", "m"}


def test_the_seed_decides_and_y_is_ignored():
    first = rs.ChainedImputer(1, 1).fit_transform(GAPS)
    assert_frame_equal(make_pipeline(rs.ChainedImputer(1, 1)).fit_transform(GAPS, Y), first)
    assert not rs.ChainedImputer(1, 1, random_state=1).fit_transform(GAPS).equals(first)


def test_with_the_outcome_only_the_same_rows_are_completed():
    fitted = rs.ChainedImputer(2, 1).fit(GAPS, outcome=Y)
    direct = rs.ChainedImputer(2, 1).fit_imputations(GAPS, outcome=Y)
    assert_frame_equal(fitted.imputations(GAPS)[1], direct[1])
    with pytest.raises(rs.InputError, match="without outcome="):
        fitted.transform(GAPS[:10])


def test_each_causes_event_flag_and_nelson_aalen_hazard_are_predictors():
    y, column = rs.outcome([1, 2, 2, 3], [1, 2, 0, 1]), np.array([0, np.nan, 1, 2])
    found = list(_outcome_predictors(y, [column], [ColumnCoding.learn(np.arange(3.0), 0, False)]))
    np.testing.assert_allclose(found[:2], [[1, 0, 0, 1], [1 / 4, 1 / 4, 1 / 4, 5 / 4]])
    np.testing.assert_allclose(found[5:7], [[0, 1, 0, 0], [0, 1 / 3, 1 / 3, 1 / 3]])


def test_the_events_that_complete_columns_explain_are_a_predictor():
    age, rng = FULL["age"].to_numpy(), np.random.default_rng(0)
    onset = rng.exponential(np.exp(-age / 2))
    y = rs.outcome(onset.clip(max=1), onset < 1)
    *_, expected = _outcome_predictors(y, [age], [ColumnCoding.learn(age, 0, False)])
    by_cox = y["event"] - rs.Cox().fit(FULL[["age"]], y).residuals("martingale").to_numpy()[:, 0]
    np.testing.assert_allclose(expected, by_cox, rtol=0.15)  # One Newton step, not a whole fit.


def test_groups_get_their_own_models_and_auxiliary_columns_are_dropped():
    sign = pl.when(pl.col("sex") == "m").then(1).otherwise(-1)
    full = FULL.select("sex", "age", x=sign * pl.col("age"))
    gaps = full.with_columns(pl.when(pl.int_range(1500) % 3 > 0).then("x"))
    imputer = rs.ChainedImputer(1, 1, by="sex", auxiliary="age")
    for completed in imputer.fit_imputations(gaps)[0], imputer.transform(gaps):
        assert completed.columns == list(imputer.get_feature_names_out()) == ["sex", "x"]
        assert np.corrcoef(completed["x"][::3], full["x"][::3])[0, 1] > 0.95
    assert_frame_equal(imputer.transform(gaps[3:4]), completed[3:4])


def test_a_wide_table_keeps_the_predictors_that_matter():
    noise = pl.DataFrame(np.random.default_rng(1).normal(size=(1500, 20)))
    completed = rs.ChainedImputer(1, 1, max_predictors=2).fit_transform(
        noise.hstack(GAPS["lab", "age"])
    )
    assert np.corrcoef(np.log(completed["lab"]), FULL["age"])[0, 1] > 0.85


def test_tied_predictions_draw_from_all_their_donors():
    (completed,) = rs.ChainedImputer(1, 1).fit_imputations(GAPS["sex", "lab"])
    assert completed["lab"].filter(GAPS["lab"].is_null()).n_unique() > 200


def test_the_fitted_state_does_not_grow_with_the_patients():
    small, large = (rs.ChainedImputer(1, 1).fit(tables(n)[1]) for n in (15_000, 30_000))
    assert len(pickle.dumps(large)) == pytest.approx(len(pickle.dumps(small)), rel=0.01)


def test_a_summary_keeps_no_value_that_marks_one_donor():
    values = np.random.default_rng(0).normal(size=1200)
    pools = Donors(np.zeros(1, int), np.ones(1), np.arange(1200.0), values).summary().pools
    assert np.unique(pools, return_counts=True)[1].min() == 10
    assert pools.std() == pytest.approx(values.std(), rel=0.01)


def test_the_pool_is_the_five_nearest_donors():
    predictions = np.sort(np.random.default_rng(0).normal(size=40))
    matcher = Donors(np.zeros(1, int), np.ones(1), predictions, np.arange(40.0)).nearest()
    for value in np.linspace(-4, 4, 50):
        pool = matcher.pools[np.searchsorted(matcher.edges, value)]
        assert set(pool) == set(np.argsort(np.abs(predictions - value))[:5])


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({"n_imputations": 0}, GAPS, "n_imputations must be"),
        ({}, np.ones((1, 10_001)), "1 to 10,000 columns"),
        ({"log": ["age"]}, GAPS, "'age' has no logarithm"),
        ({"auxiliary": ["labs"]}, GAPS, "Did you mean 'lab'"),
        ({"by": "stage"}, GAPS, "'stage' chooses the imputation models"),
        ({}, GAPS.with_columns(lab=None), "'lab' has no values"),
        ({"by": "sex"}, GAPS.with_columns(pl.when(sex="f").then("lab")), "where sex is 'm'"),
    ],
)
def test_bad_input(options, table, message):
    with pytest.raises(rs.InputError, match=message):
        rs.ChainedImputer(**options).fit(table)


def test_values_that_occur_once_are_not_rewritten():
    country = [f"rare {k}" if k < 25 else None if k < 40 else "usual" for k in range(200)]
    X = pl.DataFrame({"age": np.arange(200.0), "country": country})
    with pytest.warns(rs.RisksetWarning, match="only once"):
        completed = rs.ChainedImputer(1, 1).fit_transform(X)["country"]
    assert not completed.has_nulls()
    assert completed[:25].to_list() == country[:25]


def test_tables_for_pooling_say_when_y_was_ignored():
    X = pl.DataFrame({"age": np.arange(60.0), "lab": [None, 1.0, 2.0] * 20})
    y, imputer = rs.outcome(np.arange(1, 61), np.arange(60) % 2), rs.ChainedImputer(2, 1)
    assert not imputer.fit(X, y).transform(X)["lab"].has_nulls()
    with pytest.warns(rs.RisksetWarning, match=r"fit\(X, outcome=y\)"):
        imputer.imputations(X)
    assert len(imputer.fit(X, outcome=y).imputations(X)) == 2
