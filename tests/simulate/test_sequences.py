from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import riskset as rs
from riskset.simulate import sequence_outcomes, visit_sequences

X = visit_sequences(4000, visits=6, codes_per_visit=2, codes=40, through=2000)


def test_the_burden_is_the_published_score_of_the_history():
    rows = [("a", -730.5, "x"), ("a", -730.5, "y"), ("a", 0.0, "x"), ("a", 0.0, "x")]
    rows += [("a", 9.0, "later"), ("b", -5.0, "x")]
    records = pl.DataFrame(rows, ["patient_id", "day", "code"], orient="row")
    sequences = rs.VisitSequences.from_frames({"patient_id": ["a", "b", "c"]}, records, through=9)
    score = np.array([0.4 * 2 / 20 + 0.4 * 1 / 5 + 0.2 * (1 - 2 / 4), 0.4 / 20 + 0.4 * 10 / 5, 0.1])
    expected = (score - score.mean()) / score.std()
    np.testing.assert_allclose(sequence_outcomes(sequences).true_risk, expected)
    assert sequence_outcomes(sequences, weights=[0, 0, 1]).true_risk.argmax() == 0


@pytest.mark.parametrize("signal", ["burden", "codes", "order"])
def test_outcomes_follow_the_true_risk_and_ignore_the_future(signal):
    truth = sequence_outcomes(X, signal, censoring=0.4, competing=0.5)
    fit = rs.Cox(cause=1).fit(truth.true_risk[:, None], truth.y).summary()
    assert abs(fit["estimate"].item() - 1) < 3 * fit["se"].item()
    assert np.mean(truth.y["event"] == 0) == pytest.approx(0.4, abs=0.025)
    observed = rs.cumulative_incidence(truth.y, cause=1).at([900])
    assert abs(observed["estimate"].item() - truth.risk_by(900).mean()) < 3 * observed["se"].item()
    assert truth.ceiling > 0.6 > 0 > truth.correlation
    assert np.array_equal(
        sequence_outcomes(X.history(), signal, censoring=0.4, competing=0.5).y, truth.y
    )


def test_censoring_is_independent_of_risk_and_ends_the_record():
    truth = sequence_outcomes(X)
    censoring = rs.outcome(truth.y["time"], truth.y["event"] == 0)
    assert rs.Cox().fit(truth.true_risk[:, None], censoring).summary()["p"].item() > 0.01
    records = X.to_frame()
    observed = records.filter(pl.col("day") <= truth.y["time"][records["patient_id"]])
    assert len(observed) < len(records)
    assert_frame_equal(truth.sequences.to_frame(), observed)


def test_the_order_signal_is_in_the_order_of_the_planted_pair():
    truth = sequence_outcomes(X, "order")
    records = truth.sequences.to_frame()
    assert_frame_equal(
        records.filter(~pl.col("code").is_in(truth.planted), pl.col("day") <= 0),
        X.history().to_frame(),
    )
    planted = records.filter(pl.col("code").is_in(truth.planted))
    assert planted["day"].max() <= 0
    wide = planted.pivot("code", index="patient_id", values="visit_id")
    effects = zip(truth.planted, [1, 0.8, 0.6, -0.8], strict=False)
    expected = wide.select(
        sum(pl.col(code).is_not_null() * effect for code, effect in effects)
        + (pl.col("PLANTED/B") - pl.col("PLANTED/A")).sign().fill_null(0)
    )
    np.testing.assert_allclose(truth.true_risk[wide["patient_id"]], expected.to_series())
    assert (wide["PLANTED/A"].is_null() == wide["PLANTED/B"].is_null()).all()


def test_the_diagnostic_tells_good_from_reversed_and_from_no_signal():
    truth, flat = sequence_outcomes(X, "order"), sequence_outcomes(X, "none", censoring=0)
    assert "(good)" in repr(truth)
    assert "(reversed)" in repr(replace(truth, true_risk=-truth.true_risk))
    assert (flat.ceiling, flat.correlation, flat.event_rate) == (0.5, None, 1)
    assert sum(len(line.get_xdata()) for line in truth.plot().lines) == len(X)


@pytest.mark.parametrize(
    "settings",
    [{"signal": "codes", "weights": [1, 1, 1]}, {"weights": [1, 1]}, {"censoring": 1}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(rs.InputError):
        sequence_outcomes(X, **settings)
