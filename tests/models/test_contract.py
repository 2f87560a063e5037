"""What every estimator promises."""

import functools
from copy import copy

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

import riskset as rs
from riskset.core import options
from riskset.models.base import SurvivalModel

MODELS = {
    "cox": lambda: rs.Cox(missing="indicator"),
    "cox_formula": lambda: rs.Cox(
        formula="bs(age, df=4) + lab + flag * C(smoking)", missing="indicator"
    ),
    "cox_strata": lambda: rs.Cox(strata="smoking", missing="indicator"),
    "cox_imputed": lambda: rs.ImputedCox(),
    "fine_gray": lambda: rs.FineGray(missing="indicator"),
    "selected": lambda: rs.SelectedModel(rs.Cox(missing="indicator"), n_variables=[1, 4]),
    "tuned": lambda: rs.TunedModel(rs.Cox(missing="indicator"), {"ridge": [0.0, 5.0]}),
    "coxnet": lambda: rs.CoxNet(cv=3),
    "forest": lambda: rs.SurvivalForest(n_estimators=60),
    "boost": lambda: rs.SurvivalBoost(),
    "auto": lambda: rs.AutoSurvival(),
    "age": lambda: rs.AgeCurves(),
}
TIMES = [0, 0.2, 1, 2.5]

every_model = pytest.mark.parametrize("name", MODELS)


@functools.cache
def cohort(n=500, seed=0):
    """Text, gaps and a flag, with two causes and tied times."""
    rng = np.random.default_rng(seed)
    age, lab, flag = rng.normal(60, 10, n), rng.normal(size=n), rng.random(n) < 0.3
    X = pl.DataFrame(
        {
            "age": age,
            "lab": pl.Series(np.where(rng.random(n) < 0.2, np.nan, lab), nan_to_null=True),
            "flag": flag.astype(np.int8),
            "smoking": rng.choice(["never", "former", "current"], n),
        }
    )
    onset = rng.exponential(3 / np.exp(0.08 * (age - 60) + 0.6 * lab + 0.7 * flag))
    ends = np.array([rng.uniform(1, 6, n), onset, rng.exponential(8, n)])
    return X, rs.outcome(np.ceil(ends.min(axis=0) * 50) / 50, ends.argmin(axis=0))


def unfitted(name, **changes):
    return MODELS[name]().set_params(cause=1, **changes)


@functools.cache
def fitted(name):
    return unfitted(name).fit(*cohort())


def answers(model, X):
    curves = model.predict_risk(X, TIMES), model.predict_survival(X, TIMES)
    return np.column_stack([model.predict(X), *curves])


def test_no_estimator_is_left_out():
    public = [getattr(rs, name) for name in rs.__all__ if name[0].isupper()]
    models = {each for each in public if isinstance(each, type) and issubclass(each, SurvivalModel)}
    # The LSTM takes visit sequences, so its own tests hold it to the same promises.
    assert models == {type(make()) for make in MODELS.values()} | {rs.SurvivalLSTM}


@every_model
def test_a_higher_score_means_an_earlier_event_in_new_patients(name):
    X, y = cohort(seed=1)
    model = fitted(name)
    strata = X["smoking"] if name == "cox_strata" else None
    by_hand = rs.concordance(y, model.predict(X), cause=1, strata=strata)
    assert model.score(X, y) == by_hand.estimate > (0.62 if name == "age" else 0.68)


@every_model
def test_curves_are_monotone_probabilities_that_sum_to_one(name):
    X, model = cohort(seed=1)[0], fitted(name)
    X = (
        pl.concat([X, X.head(2).with_columns(age=pl.Series([-500.0, 900.0]))])
        if name != "cox_formula"
        else X
    )
    times = np.linspace(0, 4, 30)
    risks = np.array([model.predict_risk(X, times, cause) for cause in (1, 2)])
    survival = model.predict_survival(X, times)
    assert survival.shape == (len(X), 30)
    assert (survival[:, 0] == 1).all()
    assert 0 <= risks.min() <= risks.max() <= 1
    assert np.diff(risks).min() >= -1e-12
    np.testing.assert_allclose(risks.sum(axis=0) + survival, 1, atol=1e-12)


@every_model
def test_mean_risk_is_the_cumulative_incidence(name):
    X, y = cohort()
    observed = rs.cumulative_incidence(y).at(TIMES)["estimate"]
    np.testing.assert_allclose(
        fitted(name).predict_risk(X, TIMES).mean(axis=0), observed, atol=0.025
    )


@every_model
def test_a_row_predicts_the_same_alone_as_in_a_batch(name):
    X, model = cohort(seed=1)[0], fitted(name)
    together = answers(model, X)
    for row in 0, X["lab"].is_null().arg_max():
        np.testing.assert_allclose(answers(model, X[row])[0], together[row], rtol=1e-12, atol=1e-14)
    backwards = model.predict_risk(X, TIMES[::-1])
    np.testing.assert_array_equal(backwards[:, ::-1], model.predict_risk(X, TIMES))


@every_model
def test_columns_are_matched_by_name(name):
    X, model = cohort()[0], fitted(name)
    shuffled = X.select(reversed(X.columns)).with_columns(note=pl.lit("unused"))
    np.testing.assert_array_equal(answers(model, shuffled.to_arrow()), answers(model, X))
    with pytest.raises(rs.InputError, match="'age'"):
        model.predict(X.drop("age"))
    if name != "age":
        with pytest.raises(rs.InputError, match=r"smoking.*pipe"):
            model.predict_risk(X.with_columns(smoking=pl.lit("pipe")), 1)


@pytest.mark.parametrize(
    "name", ["cox", "cox_imputed", "fine_gray", "coxnet", "forest", "boost", "auto"]
)
def test_an_unseen_category_can_be_allowed_after_fitting(name):
    X, model = cohort()[0][:3], copy(fitted(name)).set_params(unknown="missing")
    unseen, gaps = (X.with_columns(smoking=pl.lit(value, pl.String)) for value in ("pipe", None))
    np.testing.assert_array_equal(answers(model, unseen), answers(model, gaps))


@every_model
def test_an_empty_column_is_missing_whatever_its_type(name):
    X, model = cohort()[0][:3], fitted(name)
    expected = answers(model, X.with_columns(lab=np.nan, flag=np.nan))
    np.testing.assert_array_equal(
        answers(model, X.to_pandas().assign(lab=None, flag=None)), expected
    )


@pytest.mark.filterwarnings("ignore::riskset.RisksetWarning")
@pytest.mark.parametrize("name", ["cox", "fine_gray", "coxnet", "forest", "boost", "auto"])
def test_a_small_raw_table_needs_no_preparation(name):
    X, y = (part[:30] for part in cohort())
    X = X.with_columns(
        empty=None,
        constant=3,
        rare=pl.Series(["a"] + ["b"] * 29),
        status=pl.Series(["missing", "known", None] * 10),
        **{"age[squared]": pl.col("age") ** 2},
    )
    assert np.isfinite(answers(unfitted(name).fit(X, y), X)).all()


@pytest.mark.parametrize("name", ["cox", "fine_gray", "coxnet", "forest", "boost"])
def test_sparse_and_masked_arrays_are_read_as_dense_ones(name):
    X, y = cohort()
    dense = X.drop("smoking").to_numpy()
    masked = np.ma.masked_array(np.nan_to_num(dense, nan=-99), np.isnan(dense))
    model = unfitted(name).fit(sparse.csr_matrix(dense), y)
    expected = answers(unfitted(name).fit(dense, y), dense)
    np.testing.assert_allclose(answers(model, masked), expected, atol=1e-8)


@every_model
def test_a_clone_on_pandas_and_more_threads_gives_the_same_fit(name, monkeypatch):
    monkeypatch.setattr(options, "_MIN_THREADED_ROWS", 0)
    X, y = cohort()
    twin = clone(fitted(name))
    with pytest.raises(NotFittedError):
        twin.predict(X)
    if "n_jobs" in twin.get_params():
        twin.set_params(n_jobs=3)
    with threadpool_limits(2):
        twin.fit(X.to_pandas(), y)
    np.testing.assert_allclose(answers(twin, X.to_pandas()), answers(fitted(name), X), atol=1e-10)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "age"])
def test_grid_search_over_a_pipeline(name):
    X, y = cohort()
    model = unfitted(name, formula="age + lab") if name == "cox_formula" else unfitted(name)
    pipeline = Pipeline([("bins", rs.Discretizer()), ("model", model)])
    search = GridSearchCV(pipeline, {"bins__n_bins": [4]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.65
    assert list(search.best_estimator_.feature_names_in_) == X.columns


@every_model
def test_a_saved_model_predicts_identically(name, tmp_path):
    X, model = cohort(seed=1)[0], fitted(name)
    rs.save(model, tmp_path / "model.riskset")
    loaded = rs.load(tmp_path / "model.riskset")
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(answers(loaded, X), answers(model, X))


def test_a_failed_refit_leaves_no_mix_of_two_models():
    X, y = cohort()
    model = rs.SurvivalForest(2, cause=1).fit(X, y)
    with pytest.raises(rs.InputError, match="max_depth"):
        model.set_params(max_depth=0).fit(X.with_columns(age=-pl.col("age")), y)
    assert not hasattr(model, "trees_")


@every_model
def test_what_cannot_be_answered_is_refused(name):
    X, y = cohort()
    with pytest.raises(rs.InputError, match="Follow-up in training ends"):
        fitted(name).predict_risk(X, 100)
    with pytest.raises(rs.InputError, match="several causes"):
        unfitted(name).set_params(cause=None).fit(X, y)
    with pytest.raises(rs.InputError, match="no event"):
        unfitted(name).fit(X, rs.outcome(y["time"], np.zeros(len(y))))
    with pytest.raises(rs.InputError, match="499"):
        unfitted(name).fit(X, y[1:])


@every_model
@pytest.mark.parametrize("extra", ["entry", "weights"])
def test_entry_times_and_weights_are_used_or_refused(name, extra):
    """Either one, set to favour cases, must raise the risk."""
    X, y = cohort()
    model, weights = unfitted(name), None
    if extra == "entry":
        y = rs.outcome(y["time"], y["event"], np.where(y["event"] == 0, 0.7 * y["time"], 0))
    else:
        weights = np.where(y["event"] == 1, 3.0, 1.0)
    if not getattr(model, f"uses_{extra}"):
        with pytest.raises(rs.InputError, match="cannot use"):
            model.fit(X, y, weights)
        return
    raised = model.fit(X, y, weights).predict_risk(X, 1).mean()
    assert raised > fitted(name).predict_risk(X, 1).mean() + 0.02
