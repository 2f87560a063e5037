import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.optimize import minimize

import riskset as rs
from riskset.core.risksets import RiskSets, loglik_and_gradient
from riskset.models.coxnet import curvature, path, solver
from riskset.models.coxnet.columns import Columns
from riskset.models.coxnet.quadratic import learn_secant, minimise
from riskset.prepare.design import Design
from riskset.prepare.table import Table
from tests.models.coxnet_cases import cohort, optimality_gap


def columns_of(X):
    table = Table.learn(X)
    return Columns(table, Design.learn(table))


def test_glmnet_is_matched(test_data, expected):
    entries = [entry for entry in expected.values() if entry["kind"] == "glmnet"]
    assert len(entries) == 12
    for entry in entries:
        table = pl.read_csv(test_data / "classic" / entry["file"])
        time = "rfstime" if "rfstime" in table.columns else "time"
        y = rs.outcome(table[time], table["status"])
        X = table[entry["terms"]]
        fit = rs.coxnet_path(X, y, entry["alpha"], entry["lambda"], ties=entry["ties"])
        np.testing.assert_allclose(fit.coefs, entry["coef"], atol=1e-5)


@pytest.mark.parametrize(("ties", "coef"), [("breslow", 1.475285), ("efron", 1.676857)])
def test_no_penalty_gives_the_hand_derived_cox_fit(ties, coef):
    y = rs.outcome([1, 1, 6, 6, 8, 9], [1, 0, 1, 1, 0, 1])
    fit = rs.coxnet_path({"x": [1, 1, 1, 0, 0, 0]}, y, penalties=[0], ties=ties)
    assert fit.coefs[0, 0] == pytest.approx(coef, abs=1e-5)


def test_the_path_starts_at_the_hand_derived_penalty():
    # At 0, Breslow's score is 1, the standard deviation 1/2 and n is 6.
    y = rs.outcome([1, 1, 6, 6, 8, 9], [1, 0, 1, 1, 0, 1])
    fit = rs.coxnet_path({"x": [1, 1, 1, 0, 0, 0]}, y, l1_ratio=0.5, ties="breslow")
    assert fit.penalties[0] == pytest.approx(1 / 0.5 / 6 / 0.5)
    assert fit.penalties[-1] == pytest.approx(fit.penalties[0] / 1e4)
    assert fit.coefs.shape == (100, 1)
    assert fit.coefs[0, 0] == 0 < fit.coefs[1, 0]


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("standardize", [True, False])
def test_every_solution_is_optimal_with_weights_and_late_entry(ties, l1_ratio, standardize):
    X, y = cohort(late=True)
    weights = np.random.default_rng(1).choice([0, 0.5, 30], len(y))
    options = {"ties": ties, "weights": weights, "standardize": standardize}
    fit = rs.coxnet_path(X, y, l1_ratio, np.geomspace(0.3, 1e-3, 8), **options)
    assert optimality_gap(fit, X, y, **options) < 1e-5


@pytest.mark.parametrize(
    "shape",
    [
        {"rows": 60, "numbers": 200, "flags": 100},
        {"rows": 3000, "numbers": 3, "flags": 150},
        {"rows": 300, "numbers": 30, "correlation": 0.999},
    ],
)
def test_hard_shapes_are_solved(shape):
    X, y = cohort(**shape)
    fit = rs.coxnet_path(sparse.csr_array(X), y)
    assert len(fit.penalties) == 100
    assert optimality_gap(fit, X, y) < 1e-4


def test_dense_sparse_and_frame_give_one_answer():
    X, y = cohort()
    dense = rs.coxnet_path(X, y).coefs
    for other in sparse.coo_matrix(X), pl.DataFrame(X), pl.DataFrame(X).to_pandas():
        np.testing.assert_array_equal(rs.coxnet_path(other, y).coefs, dense)


def test_whole_weights_are_repeated_rows():
    X, y = cohort()
    counts = np.arange(len(y)) % 3
    weighted = rs.coxnet_path(X, y, ties="breslow", weights=counts)
    repeated = rs.coxnet_path(X.repeat(counts, axis=0), y.repeat(counts), ties="breslow")
    np.testing.assert_allclose(weighted.penalties, repeated.penalties)
    np.testing.assert_allclose(weighted.coefs, repeated.coefs, atol=1e-4)


def test_follow_up_cut_in_two_doubles_n_and_changes_nothing_else():
    X, y = cohort()
    half = y["time"] / 2
    cut = rs.outcome(
        np.r_[half, y["time"]], np.r_[0 * y["event"], y["event"]], np.r_[0 * half, half]
    )
    whole = rs.coxnet_path(X, y, penalties=[0.04, 0.01])
    pieces = rs.coxnet_path(np.vstack([X, X]), cut, penalties=[0.02, 0.005])
    np.testing.assert_allclose(pieces.coefs, whole.coefs, atol=1e-4)


def test_unpenalised_columns_start_at_their_own_cox_fit():
    X, y = cohort()
    fit = rs.coxnet_path(X, y, unpenalized=["x0", "x7"])
    alone = rs.coxnet_path(X[:, [0, 7]], y, penalties=[0]).coefs[0]
    np.testing.assert_allclose(fit.coefs[0, [0, 7]], alone, atol=1e-5)
    assert np.count_nonzero(fit.coefs[0]) == 2 < np.count_nonzero(fit.coefs[1])
    assert optimality_gap(fit, X, y, free=[0, 7]) < 1e-5


def test_flags_can_be_left_unstandardised():
    X, y = cohort()
    is_flag = np.isin(X, [0, 1]).all(axis=0)
    units = np.where(is_flag, 1, X.std(axis=0))
    by_hand = rs.coxnet_path(X / units, y, standardize=False)
    fit = rs.coxnet_path(X, y, standardize="numbers")
    np.testing.assert_allclose(fit.coefs * units, by_hand.coefs, atol=1e-5)


def test_constant_and_repeated_columns_do_no_harm():
    X, y = cohort()
    extra = np.column_stack([X, np.full(len(y), 0.1), np.ones(len(y)), np.zeros(len(y)), X[:, 0]])
    fit = rs.coxnet_path(extra, y, l1_ratio=1)
    assert not fit.coefs[:, -4:-1].any()
    both = fit.coefs[:, 0] + fit.coefs[:, -1]
    np.testing.assert_allclose(both, rs.coxnet_path(X, y, l1_ratio=1).coefs[:, 0], atol=1e-4)


def test_a_diverging_path_stops_and_keeps_what_it_had():
    X, y = cohort()
    X[:, -1] = (y["event"] == 0) & (np.arange(len(y)) % 4 == 0)
    with pytest.warns(rs.RisksetWarning, match="without bound. The path stops at 0.01"):
        fit = rs.coxnet_path(X, y, penalties=[0.1, 0.01, 0])
    assert list(fit.penalties) == [0.1, 0.01]
    assert optimality_gap(fit, X, y) < 1e-5
    with pytest.raises(rs.InputError, match="Use a larger penalty"):
        rs.coxnet_path(X, y, penalties=[0])


def test_an_unpenalised_level_without_events_is_named():
    X, y = cohort()
    X[:, 5] = (y["event"] == 0) & (np.arange(len(y)) % 4 == 0)
    with pytest.warns(rs.RisksetWarning, match="'x5' is unbounded"):
        rs.coxnet_path(X, y, unpenalized=["x0", "x5"])


def test_too_many_columns_in_play(monkeypatch):
    X, y = cohort()
    monkeypatch.setattr(solver, "MAX_ACTIVE", 6)
    monkeypatch.setattr(path, "MAX_ACTIVE", 6)
    with pytest.warns(rs.RisksetWarning, match="more than 6 columns"):
        assert optimality_gap(rs.coxnet_path(X, y), X, y) < 1e-5
    with pytest.raises(rs.InputError, match="Ridge would keep all"):
        rs.coxnet_path(X, y, l1_ratio=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 1.5}, "from 0 .ridge. to 1"),
        ({"l1_ratio": [0.1, 0.9]}, "one l1_ratio"),
        ({"penalties": [0.1, 0.2]}, "falling order"),
        ({"penalties": [-1]}, "0 or more"),
        ({"penalties": []}, "0 or more"),
        ({"standardize": "yes"}, "True, False or 'numbers'"),
        ({"ties": "exact"}, "ties cannot be"),
        ({"unpenalized": ["age"]}, "no column 'age'"),
        ({"tol": 0}, "between 0 and 1"),
        ({"cause": 2}, "no event of cause 2"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.coxnet_path(*cohort(), **options)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing"), (np.inf, "infinite")])
def test_a_bad_value_is_named(value, message):
    X, y = cohort()
    X[3, 2] = value
    with pytest.raises(rs.InputError, match=f"'x2' is {message} in 1 row"):
        rs.coxnet_path(X, y)


def test_the_path_prints_and_plots():
    fit = rs.coxnet_path(*cohort())
    assert "terms_kept" in repr(fit)
    assert len(fit.plot().lines) == len(fit.terms)


def test_column_kernels_match_numpy():
    X, _ = cohort(rows=2500)
    columns, rng = columns_of(X), np.random.default_rng(0)
    which, shifted = rng.permutation(X.shape[1]), X - columns.shifts
    coefs, weights = rng.normal(size=X.shape[1]), rng.random(len(X))
    np.testing.assert_allclose(columns.product(which, coefs), shifted[:, which] @ coefs)
    np.testing.assert_allclose(columns.dots(which, weights), weights @ shifted[:, which])
    variances = np.cov(X.T, aweights=weights, ddof=0).diagonal()
    np.testing.assert_allclose(columns.deviations(weights) ** 2, variances)
    blocks = [block for _, block in columns.chunks(which, coefs, np.exp(coefs))]
    centred = (shifted[:, which] - coefs) * np.exp(coefs)
    np.testing.assert_allclose(np.hstack(blocks).T, centred, rtol=1e-6)


@pytest.mark.parametrize(("bitset_from", "most"), [(np.inf, 1.001), (1, 1.07)])
def test_the_matrix_is_breslows_information_or_just_above(monkeypatch, bitset_from, most):
    monkeypatch.setattr(curvature, "_BITSET_FROM", bitset_from)
    X, y = cohort(rows=900, late=True)
    columns, eta = columns_of(X), X[:, 0] / 2
    which = np.argsort(~columns.is_flag, kind="stable")
    scale = 1 / X[:, which].std(axis=0)
    risk_sets = RiskSets(y, ties="breslow")
    exact = 0
    for time in y["time"][y["event"] == 1]:
        at_risk = (y["entry"] < time) & (time <= y["time"])
        rows = X[at_risk][:, which] * scale
        exact += np.cov(rows.T, aweights=np.exp(eta[at_risk]), ddof=0)
    matrix = curvature.information(columns, which, scale, risk_sets, risk_sets.evaluate(eta))
    ratios = np.linalg.eigvals(np.linalg.solve(exact, matrix)).real
    assert 0.9999 < ratios.min() < ratios.max() < most


def test_an_ill_conditioned_quadratic_is_minimised():
    rng = np.random.default_rng(0)
    hessian = (0.999 + 0.001 * np.eye(20)).astype(np.float32)
    slope, l1, l2 = rng.normal(size=20), np.full(20, 0.5), np.full(20, 1e-3)
    b, fall = minimise(hessian, slope, np.zeros(20), l1, l2, 1e-12)

    def objective(b):
        return slope @ b + b @ hessian @ b / 2 + l1 @ abs(b) + l2 @ b**2 / 2

    def in_parts(z):
        b = z[:20] - z[20:]
        pull = slope + hessian @ b + l2 * b
        return objective(b) + l1 @ (z[:20] + z[20:] - abs(b)), np.r_[l1 + pull, l1 - pull]

    parts = minimize(in_parts, np.zeros(40), jac=True, bounds=[(0, None)] * 40)
    assert -fall == pytest.approx(objective(b), rel=1e-4)
    assert -fall < 0.99 * parts.fun < 0


def test_the_secant_update_meets_its_condition():
    hessian, step, rise = np.eye(3, dtype=np.float32), np.array([1.0, 2, 0]), np.array([2.0, 1, 1])
    learn_secant(hessian, step, rise)
    np.testing.assert_allclose(hessian @ step, rise, rtol=1e-5)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize(("late", "wild"), [(False, 0), (True, 0), (True, 60)])
def test_the_search_sees_the_same_likelihood_as_plain_cox(ties, late, wild):
    X, y = cohort(late=late)
    weights = np.random.default_rng(1).choice([0, 0.5, 30], len(y))
    sets, eta = RiskSets(y, weights=weights, ties=ties), X[:, 0].copy()
    eta[np.argmax((weights > 0) * sets.first * (sets.stop > sets.first))] += wild
    loglik, gradient = loglik_and_gradient(sets.layout(), eta)
    assert loglik == pytest.approx(sets.evaluate(eta).loglik, rel=1e-12)
    np.testing.assert_allclose(gradient, sets.evaluate(eta).gradient, atol=1e-9)
