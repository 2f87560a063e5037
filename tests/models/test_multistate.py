"""A Cox model per transition against R, a plain matrix product, and awkward data."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm

import riskset as rs
from riskset.models import state_flow
from riskset.models.baseline import Baseline
from riskset.models.state_flow import flow
from tests.curves.paths import paths

ROWS = paths(400)
X = ROWS.select("patient_id", "x", "arm").unique(maintain_order=True)
NEW = pl.DataFrame({"x": [1.0, -0.5], "arm": ["a", "b"]})


def test_coefficients_match_r():
    # survival 3.8.12: coxph(Surv(entry, time, to) ~ x + arm, d, id = patient_id, istate = from,
    # ties = "efron"), with robust = FALSE except for the two transitions that patients repeat.
    expected = {
        ("mild", "moderate", 128): (0.7182312189, 0.0942598403),
        ("mild", "severe", 46): (0.5155444950, 0.1672271769),
        ("mild", "dead", 47): (0.0720427241, 0.1702702646),
        ("moderate", "mild", 46): (-0.2201544225, 0.1465152505),
        ("moderate", "severe", 105): (0.4932770861, 0.1082855497),
        ("moderate", "dead", 35): (-0.2314682033, 0.1793687107),
        ("severe", "dead", 124): (-0.4371964661, 0.0958787351),
    }
    found = rs.MultiStateCox().fit(X, ROWS).summary().filter(term="x")
    assert found.select("from", "to", "events").rows() == list(expected)
    assert_allclose(found.select("estimate", "se"), list(expected.values()), atol=1e-7)


def test_predictions_match_r():
    # survfit(fit, newdata, p0 = c(1, 0, 0, 0)) of the same model with ties = "breslow".
    expected = [
        [0.2588091336, 0.3455987737, 0.2562819267, 0.1393101660],
        [0.0114041530, 0.0835751021, 0.3323802143, 0.5726405306],
        [0.6174233991, 0.1619844427, 0.0796505261, 0.1409416320],
        [0.1912381336, 0.1188041555, 0.1449115327, 0.5450461781],
    ]
    found = rs.MultiStateCox("breslow").fit(X, ROWS).predict_states(NEW, [5, 15], "mild")
    assert_allclose(found.reshape(4, -1).T, expected, atol=1e-8)
    # Under Efron: survfit of a separate coxph per transition, multiplied with Matrix::expm.
    found = rs.MultiStateCox().fit(X, ROWS).predict_states(NEW, 5, "mild")[:, 0, 0]
    assert_allclose(found, [0.2291377047, 0.3575840788, 0.2737976808, 0.1394805357], atol=1e-8)


def test_flow_is_the_product_of_matrix_exponentials():
    rng = np.random.default_rng(0)
    pairs = np.array([[0, 1], [1, 0], [0, 2], [1, 2]])
    log_jumps = np.where(rng.random((4, 12)) < 0.3, -np.inf, rng.normal(-3, 1, (4, 12)))
    eta, initial = rng.normal(0, 3, (300, 4)), rng.dirichlet(np.ones(3), 300)
    found = flow(Baseline(np.arange(12.0), log_jumps), pairs, eta, initial, 2, np.array([2, 9.5]))
    p = initial
    for k in range(3, 10):
        A = np.zeros((300, 3, 3))
        A[:, *pairs.T] = np.exp(eta + log_jumps[:, k])
        p = np.einsum("ia,iab->ib", p, expm(A - A.sum(axis=2, keepdims=True) * np.eye(3)))
    assert_allclose(found.T, [initial, p], atol=1e-10)


@pytest.mark.parametrize("share_jumping", [0.3, 1])
@pytest.mark.parametrize("pairs", [[[0, 1]], [[0, 1], [1, 0], [0, 2], [1, 2]]])
def test_runs_of_small_jumps_keep_within_the_tolerance(pairs, share_jumping, monkeypatch):
    rng, shape = np.random.default_rng(0), (len(pairs), 4000)
    log_jumps = np.where(rng.random(shape) < share_jumping, rng.normal(-10, 1, shape), -np.inf)
    log_jumps[0, 1000:2000] += 2  # So that the order of the hazards matters.
    log_jumps[:, [5, 3000]] = [0, 50]
    eta, initial = rng.normal(0, 2, (40, len(pairs))), rng.dirichlet(np.ones(3), 40)
    eta[:2] = [[-1e6], [1e6]]
    baseline, times = Baseline(np.arange(4000.0), log_jumps), np.array([2, 1500.5, 2999, 3999])

    def of(rows):
        return flow(baseline, np.array(pairs), eta[rows], initial[rows], 1, times)

    found = of(slice(None))
    assert_array_equal(of([7, 1]), found[:, [7, 1]])
    assert_allclose(found.sum(axis=0), 1, atol=1e-12)
    monkeypatch.setattr(state_flow, "_FEW_TIMES", np.inf)
    error = np.abs(found - of(slice(None))).max()
    assert 1e-12 < error < state_flow.TOLERANCE  # The lower limit shows that runs were taken.


def test_probabilities_sum_to_one_and_do_not_depend_on_the_batch():
    model = rs.MultiStateCox().fit(X, ROWS)
    new = pl.DataFrame({"x": [-1e6, -30, 0, 30, 1e6], "arm": "a"})
    states = ["mild", "moderate", "severe", "mild", "moderate"]
    found = model.predict_states(new, [20, 3, 8], states, start=3)
    assert_allclose(found.sum(axis=0), 1, atol=1e-12)
    assert_array_equal(found[:, :, 1].argmax(axis=0), [0, 1, 2, 0, 1])
    assert (found[3, :, 0] >= found[3, :, 2]).all()
    for i, state in enumerate(states):
        assert_array_equal(model.predict_states(new[i], [20, 3, 8], state, 3)[:, 0], found[:, i])


def test_variables_by_patient_in_any_order_or_by_row_are_one_model():
    by_row = rs.MultiStateCox().fit(ROWS.select("x", "arm").to_pandas(), ROWS.to_pandas())
    assert by_row.summary().equals(rs.MultiStateCox().fit(X.reverse(), ROWS).summary())


def test_numbers_name_the_same_states_and_patients_whatever_their_type():
    numbered = ROWS.with_columns(pl.col("from", "to").to_physical()).to_pandas()
    model = rs.MultiStateCox().fit(X.cast({"patient_id": float}), numbered)
    named = rs.MultiStateCox().fit(X, ROWS)
    assert_array_equal(model.predict_states(NEW, 5, 0), named.predict_states(NEW, 5, "mild"))


def test_a_rare_transition_does_not_run_away():
    rows = paths(400, late=False, mixed=False).unique("patient_id", keep="first")
    # The only such transition happens to the most extreme patient, so its coefficient is unbounded.
    extreme = pl.col("x") == pl.col("x").max()
    rows = rows.with_columns(
        to=pl.when(extreme).then(pl.lit("rare")).otherwise(pl.col("to").cast(str))
    )
    with pytest.warns(rs.RisksetWarning, match="Not estimable for mild to rare.*shrunken"):
        model = rs.MultiStateCox().fit(rows.select("x"), rows)
    assert model.summary().filter(to="rare")["ratio"].to_list() == [None]
    beyond = model.predict_states({"x": [rows["x"].max() + 0.5]}, 20, "mild")
    assert 0 < beyond[model.states_.index("rare"), 0, 0] < 0.3


def test_a_level_that_one_state_never_holds_can_still_be_predicted_for():
    site = pl.when(pl.col("from") == "severe").then(pl.lit("a")).otherwise("arm")
    with pytest.warns(rs.RisksetWarning, match="Not estimable for severe to dead"):
        model = rs.MultiStateCox().fit(ROWS.select(arm=site), ROWS)
    first, second = model.predict_states(NEW, 10, "severe")[3, :, 0]
    assert 0.5 < first == second < 1


def test_saves_and_loads_with_a_formula_and_missing_values(tmp_path):
    gappy = X.with_columns(x=pl.when(pl.col("patient_id") % 4 > 0).then("x"))
    model = rs.MultiStateCox(formula="x * arm", missing="indicator").fit(gappy, ROWS)
    rs.save(model, tmp_path / "stages.riskset")
    loaded = rs.load(tmp_path / "stages.riskset")
    assert str(loaded) == str(model)
    assert_array_equal(*(m.predict_states(gappy, [4, 9], "mild") for m in (model, loaded)))


def test_bad_input_is_refused():
    for bad, message in (
        (X.tail(-1), "no row for the patients '0'"),
        (pl.concat([X, X.head(1)]), "several rows"),
        (X.drop("patient_id"), "give it the column"),
        (X.select("patient_id"), "no variables"),
        (ROWS.drop("patient_id"), "what the model is to predict"),
    ):
        with pytest.raises(rs.InputError, match=message):
            rs.MultiStateCox().fit(bad, ROWS)
    model = rs.MultiStateCox().fit(X, ROWS)
    with pytest.raises(rs.InputError, match="Did you mean 'mild'"):
        model.predict_states(NEW, 5, "milde")
    with pytest.raises(rs.InputError, match="unknown at 99"):
        model.predict_states(NEW, 99, "mild")
