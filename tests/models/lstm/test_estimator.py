import subprocess
import sys
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import riskset as rs
from riskset.core.progress import listening
from riskset.models.lstm.task import validation_rows

torch = pytest.importorskip("torch")

PAST = rs.simulate.visit_sequences(300, visits=5, codes_per_visit=2, codes=30, through=4000)
TRUTH = rs.simulate.sequence_outcomes(PAST, "codes", competing=0.3)
X, Y = TRUTH.sequences, TRUTH.y.copy()
Y["event"][Y["time"] > 4000], Y["time"][Y["time"] > 4000] = 0, 4000


def small(**settings):
    sizes = {"embedding_size": 4, "hidden_size": 8, "max_epochs": 2, "batch_size": 64}
    return rs.SurvivalLSTM(
        **(sizes | {"cause": 1, "device": "cpu", "linear_term": False} | settings)
    )


def outcome_for(head):
    return X.in_visits(Y) if head == "visit" else Y


def same_weights(one, other):
    return all(np.array_equal(w, other.weights_[name]) for name, w in one.weights_.items())


def with_other_codes(X, records):
    return replace(X, codes=np.where(records, 0, X.codes).astype(np.int32))


@pytest.fixture(scope="module", params=["calendar", "cox", "visit"])
def model(request):
    return small(head=request.param, linear_term=True).fit(X, outcome_for(request.param))


@pytest.fixture(scope="module")
def calendar():
    return small(linear_term=True).fit(X, Y)


def test_curves_rise_from_zero_and_sum_with_survival_to_one(model):
    times = np.linspace(0, model.max_time_, 9)
    incidence = model.predict_incidence(X, times)
    assert not incidence[:, :, 0].any()
    assert (np.diff(incidence) >= 0).all()
    assert incidence[:, :, -1].min() > 0
    np.testing.assert_allclose(incidence.sum(axis=0) + model.predict_survival(X, times), 1)
    with pytest.raises(rs.InputError, match="unknown"):
        model.predict_risk(X, model.max_time_ + 1)


def test_a_patient_predicts_the_same_alone_as_in_any_batch(model):
    rows = [0, X.history_counts().argmin(), X.history_counts().argmax()]
    assert X.history_counts()[rows[1]] == 0
    alone = [model.predict(X[row]).item() for row in rows]
    np.testing.assert_allclose(alone, model.predict(X)[rows], rtol=1e-12, atol=1e-14)


def test_nothing_after_the_prediction_time_reaches_a_prediction(model):
    for altered in X.history(), with_other_codes(X, X.days > 0):
        np.testing.assert_array_equal(model.predict(altered), model.predict(X))
    later = model.predict(X.at(365))
    np.testing.assert_array_equal(model.predict(with_other_codes(X, X.days > 365).at(365)), later)
    assert not np.allclose(model.predict(with_other_codes(X, X.days > 0).at(365)), later)


def test_nothing_after_the_prediction_time_reaches_a_fit(calendar):
    assert same_weights(clone(calendar).fit(with_other_codes(X, X.days > 0), Y), calendar)


def test_validation_patients_teach_neither_vocabulary_nor_bins_nor_cuts(calendar):
    held_out = validation_rows(calendar, X, Y, np.ones(len(X)))
    theirs = np.repeat(held_out, np.diff(X.record_offsets))
    altered = replace(
        X,
        code_names=X.code_names.clone().append(pl.Series(["~only there"])),
        codes=np.where(theirs & np.isnan(X.values), len(X.code_names), X.codes),
        values=np.where(theirs, X.values * 10, X.values),
    )
    y = Y.copy()
    y["time"][held_out] /= 3
    other = clone(calendar).fit(altered, y)
    assert other.encoder_.vocabulary.codes == calendar.encoder_.vocabulary.codes
    assert np.array_equal(other.encoder_.vocabulary.edges, calendar.encoder_.vocabulary.edges)
    assert np.array_equal(other.linear_.coefs, calendar.linear_.coefs)
    assert np.array_equal(other.head_.cuts, calendar.head_.cuts)


def test_a_patients_landmarks_stay_on_one_side_of_the_split(calendar):
    stacked, y = X.landmark(Y, [0, 200, 400])
    held_out = validation_rows(calendar, stacked, y, np.ones(len(y)))
    ids = stacked.patients["patient_id"]
    assert held_out.any()
    assert not set(ids.filter(held_out)) & set(ids.filter(~held_out))


def test_the_seed_alone_decides_the_fit_and_global_state_is_untouched():
    first, threads = small(layers=2).fit(X, Y), torch.get_num_threads()
    torch.manual_seed(5)
    torch.set_num_threads(2)
    state = torch.get_rng_state()
    again = clone(first).fit(X, Y)
    again.predict(X)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == 2
    torch.set_num_threads(threads)
    assert same_weights(first, again)
    assert not same_weights(first, small(layers=2, random_state=1).fit(X, Y))


def test_the_reference_architecture_has_the_published_size():
    task = rs.SurvivalLSTM.reference()._prepare(
        X, X.in_visits(rs.outcome(Y["time"], Y["event"] == 1)), None
    )
    assert task.architecture.parameters == 128 * len(task.encoder.vocabulary) + 987_649
    assert replace(task.architecture, tokens=921).parameters == 1_105_537


def test_training_stops_early_and_keeps_the_best_epoch():
    model = small(max_epochs=50, patience=2, learning_rate=0.05).fit(X, Y)
    assert len(model.history_) == model.best_epoch_ + 2 < 50
    assert model.history_["learning_rate"][-1] == model.history_["learning_rate"][-2] / 2
    assert same_weights(model, clone(model).set_params(max_epochs=model.best_epoch_).fit(X, Y))
    assert len(model.plot_training().lines) == 3


def test_accumulated_batches_step_as_one_large_batch():
    settings = {"dropout": 0, "validation_fraction": 0, "clip_norm": None}
    whole = small(batch_size=300, **settings).fit(X, Y)
    parts = small(batch_size=70, accumulation=5, **settings).fit(X, Y)
    np.testing.assert_allclose(parts.predict(X), whole.predict(X), atol=1e-5)


def test_a_row_of_weight_zero_is_as_if_absent():
    settings, kept = {"validation_fraction": 0}, np.arange(len(X)) % 4 > 0
    weighted = small(**settings).fit(X, Y, sample_weight=3.0 * kept)
    assert same_weights(weighted, small(**settings).fit(X[kept], Y[kept]))


def test_an_interrupted_run_resumes_to_the_same_model(tmp_path):
    @contextmanager
    def interrupt(description, total):
        def advance():
            raise KeyboardInterrupt

        yield advance

    path, model = tmp_path / "run.safetensors", small(max_epochs=4, layers=2)
    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, checkpoint=path)
    with pytest.raises(NotFittedError):
        model.predict(X)
    unbroken = clone(model).fit(X, Y)
    assert same_weights(model.fit(X, Y, checkpoint=path), unbroken)
    assert_frame_equal(model.history_, unbroken.history_)
    assert len(clone(model).set_params(max_epochs=1).fit(X, Y, checkpoint=path).history_) == 4

    saved = path.read_bytes()
    with pytest.raises(rs.InputError, match="not a checkpoint of these"):
        model.fit(X[1:], Y[1:], checkpoint=path)
    assert path.read_bytes() == saved
    path.write_bytes(saved[:-9])
    with pytest.raises(rs.InputError, match="not a readable checkpoint"):
        model.fit(X, Y, checkpoint=path)


@pytest.mark.parametrize("freeze", [True, False])
def test_pretrained_embeddings_are_aligned_by_code(freeze):
    vectors = pl.DataFrame({"code": ["other", "SIM/0002"], "a": [9.0, 0.5], "b": [9.0, -0.25]})
    model = small(embedding_size=2, embeddings=vectors, freeze_embeddings=freeze).fit(X, Y)
    codes = model.encoder_.vocabulary.codes
    vector = model.weights_["embedding"][1 + codes.index("SIM/0002")]
    assert model.embedding_coverage_ == 1 / len(codes)
    assert vector == pytest.approx([0.5, -0.25], abs=0.1)
    assert (vector.tolist() == [0.5, -0.25]) == freeze


def test_risk_by_visit_is_the_forecast_from_each_day(calendar):
    table = calendar.risk_by_visit(X[:5], 365)
    assert (table["day"] > 0).any()
    for patient, day, risk in table[::4].iter_rows():
        assert risk == pytest.approx(calendar.predict_risk(X[patient].at(day), 365).item())


@pytest.mark.parametrize(("by", "column"), [("code", "code"), ("visit", "visit_id")])
def test_a_contribution_is_the_fall_in_risk_without_it(calendar, by, column):
    table, records = calendar.attribute(X[:4], 365, by), X[:4].history().to_frame()
    assert len(table) == records.n_unique(["patient_id", column])
    for patient, unit, contribution in table["patient_id", column, "contribution"][::3].rows():
        rest = records.filter(pl.col(column) != unit, patient_id=patient)
        without = rs.VisitSequences.from_frames(X[patient].patients, rest)
        fall = calendar.predict_risk(X[patient], 365) - calendar.predict_risk(without, 365)
        assert contribution == pytest.approx(fall.item())


def test_unknown_codes_are_counted_and_another_coding_is_noticed(calendar):
    recoded = replace(X, code_names="other " + X.code_names)
    assert calendar.unknown_codes(recoded)["records"].sum() == (X.days <= 0).sum()
    with pytest.warns(rs.RisksetWarning, match="knows the code of 0%"):
        calendar.predict(recoded)
    other = replace(X, patients=X.patients.with_columns(sex=pl.lit("F")))
    with pytest.raises(rs.InputError, match="sex is 'F' in 300 rows"):
        calendar.predict(other)


def test_an_unknown_code_is_the_unknown_token_whatever_its_name(calendar):
    def risk(code):
        records = {"patient_id": [0, 0], "day": [-9, -2], "code": ["SIM/0001", code]}
        visits = rs.VisitSequences.from_frames(X[0].patients, records)
        return calendar.predict(visits).item(), calendar.unknown_codes(visits).rows()

    (new, counted), (other, _), (known, none) = map(risk, ["new", "A other", "SIM/0002"])
    assert new == other != known
    assert (counted, none) == ([("new", 1)], [])


@pytest.mark.parametrize("column", ["age", "sex", "value"])
def test_a_column_that_the_model_uses_may_have_gaps_but_not_be_left_out(calendar, column):
    frames = X[:9].patients, X[:9].history().to_frame()
    without = [frame.drop(column, strict=False) for frame in frames]
    with pytest.raises(rs.InputError, match=f"uses '{column}'"):
        calendar.predict(rs.VisitSequences.from_frames(*without)[1:])
    nulls = [frame.with_columns(**{column: None}) for frame in without]
    assert np.isfinite(calendar.predict(rs.VisitSequences.from_frames(*nulls))).all()
    with pytest.raises(rs.InputError, match=f"Did you mean '{column.title()}'"):
        rs.VisitSequences.from_frames(
            *(f.rename({column: column.title()}, strict=False) for f in frames)
        )


def test_a_saved_model_predicts_identically_on_a_machine_without_its_device(model, tmp_path):
    rs.save(copy(model).set_params(device="cuda:7"), tmp_path / "model.riskset")
    loaded = rs.load(tmp_path / "model.riskset").set_params(device="cpu")
    np.testing.assert_array_equal(loaded.predict_risk(X, [1, 2]), model.predict_risk(X, [1, 2]))


@pytest.mark.parametrize("rows", [[0, 1, 2], [3]], ids=["no event", "one patient"])
def test_a_cox_batch_that_compares_nobody_moves_no_weight(rows):
    from riskset.models.lstm.network import Dropout
    from riskset.models.lstm.training import Trainer

    y, cpu = rs.outcome(Y["time"], np.arange(len(Y)) > 2), torch.device("cpu")
    task = small(head="cox", validation_fraction=0, weight_decay=0.1)._prepare(X, y, None)
    trainer = Trainer(task, cpu, mixed_precision=False)

    def descend(rows):
        loss = trainer._descend([np.array(rows)], Dropout(0, 0, cpu))
        now = trainer.network.weights()
        return loss, any((now[name] != start).any() for name, start in task.start.items())

    assert descend(rows) == (0, False)
    assert descend(range(20))[1]


@pytest.mark.parametrize("head", ["calendar", "cox"])
def test_late_entrants_are_at_risk_only_once_they_enter(head):
    """With nothing learned, the curve is everyone's."""
    entry = np.where(np.arange(len(Y)) % 3, 500.0, 0)
    seen = entry < Y["time"]
    y = rs.outcome(Y["time"][seen], Y["event"][seen], entry[seen])
    model = small(head=head, max_epochs=1, learning_rate=1e-9).fit(X[seen], y)
    observed = rs.cumulative_incidence(y).at([500, 1500])["estimate"]
    np.testing.assert_allclose(model.predict_risk(X, [500, 1500]).mean(axis=0), observed, atol=0.03)


def test_grid_search_splits_sequences():
    search = GridSearchCV(small(max_epochs=1), {"pooling": ["max", "attention"]}, cv=2).fit(X, Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_it_learns_order_finds_the_planted_codes_and_learns_nothing_from_shuffled_outcomes():
    past = rs.simulate.visit_sequences(4000, visits=4, codes_per_visit=1.5, codes=20)
    truth = rs.simulate.sequence_outcomes(past, "order", strength=1.5)
    X, y, test = truth.sequences, truth.y, slice(3000, None)
    model = rs.SurvivalLSTM(hidden_size=16, embedding_size=8, max_epochs=12).fit(X[:3000], y[:3000])
    counts = X.code_counts()
    cox = rs.Cox(ridge=1).fit(counts[:3000], y[:3000]).score(counts[test], y[test])
    ceiling = rs.concordance(y[test], truth.true_risk[test]).estimate
    assert model.score(X[test], y[test]) > cox + 0.7 * (ceiling - cox) > cox + 0.02
    # What the model has not learned of so strong a signal bends its curves by about 0.02.
    errors = model.predict_risk(X[test], 730)[:, 0] - truth.risk_by(730)[test]
    assert abs(errors.mean()) < 0.04
    assert np.abs(errors).mean() < 0.08
    effects = (
        model.attribute(X[3000:3200], 730).group_by("code").agg(pl.col("contribution").abs().mean())
    )
    assert set(effects.top_k(6, by="contribution")["code"]) == set(truth.planted)

    shuffled = np.random.default_rng(0).permutation(y)
    model.set_params(max_epochs=3).fit(X[:2000], shuffled[:2000])
    assert model.score(X[2000:], shuffled[2000:]) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"head": "coxx"}, "Did you mean 'cox'"),
        ({"head": "cox", "intervals": 3}, "no intervals"),
        ({"head": "visit"}, "in_visits"),
        ({"hidden_size": 2.5}, "whole number from 1"),
        ({"dropout": 1}, "dropout must be"),
        ({"freeze_embeddings": True}, "needs pretrained"),
        ({"embeddings": {"code": ["SIM/0001"], "x": [1]}}, "embedding_size=1"),
        ({"embeddings": {"code": ["0001"], "x": [1]}, "embedding_size": 1}, "with their system"),
        ({"mixed_precision": True}, "needs a CUDA device"),
        ({"device": "cuda:99"}, "finds no device"),
        ({"cause": None}, "several causes"),
    ],
)
def test_settings_that_cannot_apply_are_refused(settings, message):
    with pytest.raises(rs.InputError, match=message):
        small(**settings).fit(X, Y)


def test_data_that_cannot_be_used_are_refused():
    with pytest.raises(rs.InputError, match="must be VisitSequences"):
        small().fit(np.ones((len(Y), 2)), Y)
    for use in small().fit, small().score:
        with pytest.raises(rs.InputError, match="moved by at"):
            use(X.at(365)[1:], Y[1:])
    with pytest.raises(rs.InputError, match="No training patient has a visit"):
        small().fit(X.filter(X.days > 0), Y)
    with pytest.raises(rs.InputError, match="no event"):
        small().fit(X, rs.outcome(Y["time"], np.zeros(len(Y))))
    with pytest.raises(rs.InputError, match="cannot use entry times"):
        small(head="visit").fit(X, rs.outcome(Y["time"], Y["event"], Y["time"] / 2))
    with pytest.raises(rs.InputError, match="Fewer than 5 patients"):
        small().fit(X[:5], Y[:5])
    with pytest.raises(rs.InputError, match="had fewer after day 0"):
        small(head="visit").fit(X, rs.outcome(np.ceil(Y["time"]), Y["event"]))


def test_without_pytorch_only_fitting_fails_and_gives_the_install_command():
    script = """
import sys

class Absent:
    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
import riskset as rs
truth = rs.simulate.sequence_outcomes(rs.simulate.visit_sequences(50))
print(rs.SurvivalLSTM().estimate_memory(truth.sequences, truth.y))
rs.SurvivalLSTM().fit(truth.sequences, truth.y)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "MB" in done.stdout
    assert 'pip install ".[lstm]"' in done.stderr.splitlines()[-1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("mixed_precision", [False, True])
@pytest.mark.parametrize("head", ["calendar", "cox", "visit"])
def test_cuda_trains_resumes_and_predicts_as_the_cpu_does(head, mixed_precision, tmp_path):
    y, path, state = outcome_for(head), tmp_path / "run", torch.cuda.get_rng_state()
    on_cpu = small(head=head, layers=2, dropout=0, max_epochs=3).fit(X, y)
    model = clone(on_cpu).set_params(device="cuda", mixed_precision=mixed_precision, max_epochs=1)
    model.fit(X, y, checkpoint=path).set_params(max_epochs=3).fit(X, y, checkpoint=path)
    on_cuda = model.predict(X)
    np.testing.assert_allclose(clone(model).fit(X, y).predict(X), on_cuda, atol=1e-5)
    # Training rounds otherwise there, and the Cox loss leaves a shift of all scores free.
    assert np.ptp(on_cpu.predict(X) - on_cuda) < 4e-3
    np.testing.assert_allclose(model.set_params(device="cpu").predict(X), on_cuda, atol=1e-12)
    assert torch.equal(torch.cuda.get_rng_state(), state)
