from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import riskset as rs
from riskset import metrics
from riskset.evaluate.landmarks import evaluate_landmarks

pytest.importorskip("torch")

PAST = rs.simulate.visit_sequences(900, visits=4, codes_per_visit=2, codes=20, through=500)
TRUTH = rs.simulate.sequence_outcomes(PAST, "codes", strength=1.5)
X, Y = TRUTH.sequences, TRUTH.y


class Spy(rs.SurvivalLSTM):
    """Records whom it was trained on and what it predicted."""

    calls = []  # noqa: RUF012

    def fit(self, X, y):
        self._trained_on = set(X.patients["patient_id"])
        return super().fit(X, y)

    def predict_risk(self, X, times):
        risk = super().predict_risk(X, times)
        self.calls.append((self._trained_on, X.patients["patient_id"].to_numpy(), risk[:, -1]))
        return risk


def evaluate(X, **options):
    model = Spy(embedding_size=4, hidden_size=4, max_epochs=1, batch_size=128, device="cpu")
    settings = {"horizon": 700, "landmarks": [0, 300], "n_resamples": 40} | options
    return evaluate_landmarks(model, X, Y, **settings)


@pytest.fixture(scope="module")
def result():
    Spy.calls.clear()
    return evaluate(X)


def test_metrics_are_those_of_unseen_patients_at_risk_on_a_restarted_clock(result):
    (first_trained, first_tested, _), (trained, tested, risk) = Spy.calls[:2]
    assert not (first_trained | trained) & {*first_tested, *tested}
    assert tested.tolist() == [row for row in first_tested if Y["time"][row] > 300]
    time, event = Y["time"][tested] - 300, Y["event"][tested]
    y, within = rs.outcome(time, event), rs.outcome(time, event * (time <= 700))
    calibration, index = rs.calibration(y, risk, 700), rs.concordance(within, risk)
    expected = [
        index.estimate,
        metrics.uno_concordance(y, risk, 700).estimate,
        metrics.time_dependent_auc(y, risk, 700).estimate,
        metrics.brier_score(y, risk, 700).estimate,
        calibration.slope,
        calibration.observed_expected,
    ]
    rows = result.table.filter(landmark=300, model="lstm")
    np.testing.assert_allclose(rows["estimate"], expected)
    assert result.counts.row(1) == (300, len(y), within["event"].sum())
    # Forty resamples give the width of an interval only roughly.
    assert rows["upper"][0] - rows["lower"][0] == pytest.approx(index.upper - index.lower, rel=0.4)


def test_differences_are_paired_and_both_models_find_the_signal(result):
    lstm, cox, difference = result.table.filter(landmark=0, metric="auc").iter_rows(named=True)
    assert min(lstm["lower"], cox["lower"]) > 0.6
    assert difference["estimate"] == pytest.approx(lstm["estimate"] - cox["estimate"])
    assert difference["upper"] - difference["lower"] < (cox["upper"] - cox["lower"]) / 2
    assert "Uno's C" in repr(result)
    assert len(result.plot(metric="brier").lines) == 2


def test_records_after_a_landmark_change_nothing_at_it(result):
    altered = evaluate(replace(X, codes=np.where(X.days > 0, 0, X.codes))).table
    at_index = pl.col("landmark") == 0
    assert_frame_equal(altered.filter(at_index), result.table.filter(at_index))
    assert not altered.equals(result.table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"landmarks": [0, 501]}, "stop at day 500"),
        ({"horizon": 1e6}, "At landmark 0.*No row is under follow-up"),
        ({"split": "cv"}, "one set of test patients"),
    ],
)
def test_an_impossible_evaluation_is_refused_before_training(options, message):
    calls = len(Spy.calls)
    with pytest.raises(rs.InputError, match=message):
        evaluate(X, **options)
    assert len(Spy.calls) == calls
