"""What the forest and boosting share: bins, tree arrays, and how both treat their inputs."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import riskset as rs
from riskset.models import boost
from riskset.models.forest import bins, ensemble
from riskset.models.forest.bins import MISSING, Bins
from riskset.models.forest.trees import Trees
from riskset.prepare.table import Table
from tests.models.tree_cases import follow, linear, walk

MODELS = {
    "forest": lambda **options: rs.SurvivalForest(**{"n_estimators": 100, **options}),
    "boost": rs.SurvivalBoost,
}


@pytest.fixture(params=MODELS)
def make(request):
    return MODELS[request.param]


def bin_table(X):
    table = Table.learn(X)
    learned = Bins.learn(table, np.ones(len(table), bool))
    return learned, learned.apply(table)


def test_a_bin_is_the_number_of_edges_below():
    values = np.random.default_rng(0).lognormal(size=5_000)
    values[::7] = np.nan
    learned, binned = bin_table(values[:, None])
    expected = np.where(np.isnan(values), MISSING, np.searchsorted(learned.edges[0], values))
    np.testing.assert_array_equal(binned[0], expected)
    assert len(np.unique(binned)) == 64


def test_few_values_each_get_a_bin_and_a_common_one_does_not_crowd_out_the_rest():
    mostly_zero = np.append(np.zeros(9_800), np.arange(1, 201))
    _, binned = bin_table(np.column_stack([np.arange(10_000) % 5 * 1e300, mostly_zero]))
    np.testing.assert_array_equal(binned[0], np.arange(10_000) % 5)
    assert len(np.unique(binned[1])) > 55


def test_every_level_of_a_large_category_stays_distinct():
    _, binned = bin_table(pl.DataFrame({"ward": [f"w{k % 200}" for k in range(1_000)]}))
    assert np.unique(binned, axis=1).shape == (4, 200)


def test_too_many_cells_are_refused(make, monkeypatch):
    monkeypatch.setattr(bins, "MAX_CELLS", 299)
    with pytest.raises(rs.InputError, match="100 rows by 3 columns"):
        make().fit(*linear(100))


def test_the_kernel_walks_trees_as_its_twin_does(make):
    X, y = linear(150)
    X[::5, 0] = np.nan
    trees, binned = make(n_estimators=8).fit(X, y).trees_[0], bin_table(X)[1]
    assert len(trees.columns) > 8
    np.testing.assert_allclose(trees.total(binned), walk(trees, binned), atol=1e-12)


def two_splits():
    return Trees(
        roots=np.array([0], np.int32),
        columns=np.array([0, 1], np.int32),
        goes_right=np.array([2, 2]),
        children=np.array([[-1, 1], [-2, -3]], np.int32),
        values=np.array([[1], [2], [3]], np.float32),
    )


def test_joined_trees_add_up():
    binned = np.array([[0, 1, 1], [1, 0, 1]], np.uint8)
    assert Trees.join([two_splits()] * 2).total(binned).tolist() == [[2], [4], [6]]
    with pytest.raises(ValueError, match="column that the table lacks"):
        two_splits().total(binned[:1])


@pytest.mark.parametrize(
    ("field", "value", "dtype"),
    [
        ("children", [[-1, 1], [0, -3]], np.int32),  # A loop.
        ("children", [[-1, 7], [-2, -3]], np.int32),
        ("children", [[-1, 1], [-2, -9]], np.int32),
        ("children", [[-1, 1], [-2, -3]], np.float32),
        ("roots", [2], np.int32),
        ("columns", [0, -1], np.int32),
        ("goes_right", [2], np.int64),
        ("values", [[1], [2]], np.float32),
        ("values", [[1], [2], [np.nan]], np.float32),
    ],
)
def test_altered_trees_are_refused(field, value, dtype):
    with pytest.raises(ValueError, match=r"trees|leaf|leaves"):
        replace(two_splits(), **{field: np.array(value, dtype)})


def test_altered_bins_are_refused():
    with pytest.raises(ValueError, match="edges"):
        Bins(np.arange(2), np.zeros((2, 5)))


def test_sparse_and_dense_input_agree_in_any_size_of_chunk(make, monkeypatch):
    X, y = linear(300)
    X[X < 0] = 0
    whole = make().fit(X, y).predict_risk(X, [0.5, 1])
    monkeypatch.setattr(ensemble, "_CHUNK_CELLS", 200)
    model = make().fit(sparse.csr_array(X), y)
    np.testing.assert_array_equal(model.predict_risk(sparse.csr_array(X), [0.5, 1]), whole)
    assert model.predict_risk(X[:0], [0.5, 1]).shape == (0, 2)


def test_threads_change_nothing_and_the_seed_does(make, monkeypatch):
    monkeypatch.setattr(boost, "_MIN_THREADED_CELLS", 0)
    X, y = linear(9_000, columns=6)
    one, three, reseeded = (
        make(n_estimators=12, **options).fit(X, y).predict_risk(X, [0.2, 1])
        for options in ({"n_jobs": 1}, {"n_jobs": 3}, {"n_jobs": 1, "random_state": 1})
    )
    np.testing.assert_array_equal(one, three)
    assert not np.array_equal(one, reseeded)


@pytest.mark.parametrize("like", [-2.0, 2.0])
def test_missing_values_learn_their_direction(make, like):
    rng = np.random.default_rng(0)
    lab, absent = rng.choice([-2.0, 0, 2], 2_000), rng.random(2_000) < 0.2
    y = follow(np.where(absent, like, lab) / 2, rng)
    model = make().fit(np.where(absent, np.nan, lab)[:, None], y)
    gap, same = model.predict(np.array([[np.nan], [like]]))
    assert gap == pytest.approx(same, abs=0.25)


def test_a_gap_that_training_never_had_follows_most_patients(make):
    rng = np.random.default_rng(0)
    common = rng.random(1_000) < 0.85
    for flag in common, ~common:
        model = make().fit(flag[:, None], follow(1.0 * ~common, rng))
        gap, usual, rare = model.predict(
            np.array([[np.nan], [flag.mean() > 0.5], [flag.mean() < 0.5]])
        )
        assert gap == usual < rare


def test_levels_are_grouped_by_risk_whatever_their_order(make):
    rng = np.random.default_rng(0)
    level, names = rng.integers(80, size=6_000), np.array([f"ward {k:02d}" for k in range(80)])
    model = make(unknown="missing").fit(
        pl.DataFrame({'a "b": {c}': names[level]}), follow(level % 2, rng)
    )
    scores = model.predict(pl.DataFrame({'a "b": {c}': [*names, "new"]}))
    assert np.corrcoef(scores[:-1], np.arange(80) % 2)[0, 1] > 0.9
    assert scores[:-1].min() - 0.3 < scores[-1] < scores[:-1].max() + 0.3


def test_late_entry_recovers_the_true_risk(make):
    """One group enters later; ignoring that would make it look the safer."""
    rng = np.random.default_rng(0)
    group = rng.random(12_000) < 0.5
    onset = rng.exponential(1 / np.where(group, 1.0, 0.7))
    entry = np.where(group, rng.uniform(0, 2, len(group)), 0)
    seen = onset > entry
    y = rs.outcome(np.minimum(onset, 3)[seen], onset[seen] < 3, entry[seen])
    risk = make(n_estimators=60).fit(group[seen, None], y).predict_risk(np.array([[0], [1]]), 1.5)
    np.testing.assert_allclose(risk[:, 0], 1 - np.exp([-1.05, -1.5]), atol=0.035)


def test_competing_causes_recover_the_true_incidence(make):
    rng = np.random.default_rng(0)
    patients = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X = np.repeat(patients, 1_500, axis=0)
    ends = np.column_stack([rng.uniform(0, 4, len(X)), rng.exponential(1 / (0.3 + 0.7 * X))])
    model = make(cause=1).fit(X, rs.outcome(ends.min(axis=1), ends.argmin(axis=1)))
    rates = 0.3 + 0.7 * patients.T
    truth = rates / rates.sum(axis=0) * -np.expm1(-rates.sum(axis=0))
    np.testing.assert_allclose(model.predict_incidence(patients, 1)[:, :, 0], truth, atol=0.03)


def test_weights_undo_case_sampling_and_their_scale_is_immaterial(make):
    rng = np.random.default_rng(0)
    flag = rng.random(12_000) < 0.5
    onset = rng.exponential(1 / np.where(flag, 0.3, 0.1))
    kept = (onset < 1) | (rng.random(len(flag)) < np.where(flag, 0.1, 0.4))
    weights = np.where(onset < 1, 1, np.where(flag, 10, 2.5))[kept]
    X, y = flag[kept, None], rs.outcome(np.minimum(onset, 1)[kept], onset[kept] < 1)
    risk, rescaled = (
        make().fit(X, y, weights * scale).predict_risk(np.array([[0], [1]]), 1)[:, 0]
        for scale in (1, 1024)
    )
    np.testing.assert_allclose(risk, 1 - np.exp([-0.1, -0.3]), atol=0.025)
    np.testing.assert_array_equal(risk, rescaled)


def test_the_outcome_of_a_row_of_weight_0_is_ignored(make):
    X, y = linear(400)
    weights, changed = np.arange(400) % 4 > 0, y.copy()
    changed["time"][~weights], changed["event"][~weights] = 1e-3, 1
    first, second = (make().fit(X, each, weights).predict_risk(X, 1) for each in (y, changed))
    np.testing.assert_allclose(first, second, atol=1e-12)


def test_held_out_scores_do_not_leak_between_a_patients_rows(make):
    X, y = linear(200, columns=6)
    patient = np.repeat(np.arange(200), 5)
    X, y = X[patient, 1:], y[patient]
    leaky, sound = (
        rs.concordance(
            y, make(n_estimators=150).fit(X, y, groups=groups).held_out_scores()
        ).estimate
        for groups in (None, patient)
    )
    assert sound < 0.58 < 0.65 < leaky


def test_held_out_scores_are_not_saved(make, tmp_path):
    rs.save(make(n_estimators=3).fit(*linear(100)), tmp_path / "model.riskset")
    with pytest.raises(rs.InputError, match="does not keep held-out"):
        rs.load(tmp_path / "model.riskset").held_out_scores()


def test_columns_without_information_give_everyone_the_overall_curve(make):
    y = linear(300)[1]
    X = np.column_stack([np.ones(300), np.full(300, np.nan)])
    risk = make().fit(X, y).predict_risk(X[:2], [0.5, 1])
    overall = 1 - rs.kaplan_meier(y).at([0.5, 1])["estimate"].to_numpy()
    np.testing.assert_allclose(risk, [overall, overall], atol=0.01)


def test_a_tiny_table_with_tied_and_single_events(make):
    X = np.arange(12.0)[:, None]
    y = rs.outcome([0, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5], [1, 1, 1, 0, 2, 0, 0, 0, 0, 0, 0, 0])
    risks = make(cause=1).fit(X, y).predict_incidence(X, 5).mean(axis=1)
    np.testing.assert_allclose(risks[:, 0], [3 / 12, 9 / 12 / 8], atol=0.04)


@pytest.mark.parametrize(
    "option",
    [
        {"n_estimators": 0},
        {"max_depth": 2.5},
        {"max_features": 1.5},
        {"max_features": "log2"},
        {"n_jobs": 0},
        {"random_state": -1},
        {"unknown": "ignore"},
    ],
    ids=str,
)
def test_bad_options_are_refused(make, option):
    with pytest.raises(rs.InputError, match=next(iter(option))):
        make(**option).fit(*linear(100))
