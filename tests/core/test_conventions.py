"""An outcome means the same to every curve, test, metric and model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import riskset as rs
from tests.curves.classic import fixed_table

D = fixed_table()
X = {"risk": D.risk}


def answers(y, time):
    """Numbers that depend on who is at risk, and on what has happened by `time`."""
    cox = rs.Cox(cause=1).fit(X, y)
    curves = rs.kaplan_meier(y), rs.nelson_aalen(y, cause=1), rs.cumulative_incidence(y)
    at_horizon = rs.brier_score, rs.time_dependent_auc, rs.uno_concordance
    return [
        *(curve.at(time)["estimate"][0] for curve in curves),
        *curves[0].at_risk(time).row(0)[1:],
        *(test(y, D.g, cause=1).statistic for test in (rs.logrank, rs.gray_test)),
        *(metric(y, D.risk, time, cause=1).estimate for metric in at_horizon),
        rs.concordance(y, D.risk, cause=1).estimate,
        rs.calibration(y, D.risk, time, cause=1).observed,
        *cox.coef_,
        cox.predict_risk(X, time)[0, 0],
    ]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("asked", [0.1 + 0.7, 0.8, 0.8 + 1e-16])
def test_times_equal_up_to_rounding_are_ties_everywhere(late, asked):
    blur = (1 + 1e-15 * (np.arange(150) % 3)) / 10
    blurred = rs.outcome(D.time * blur, D.event, D.entry * blur[::-1] if late else None)
    exact = rs.outcome(D.time, D.event, D.entry if late else None)
    assert (D.event[D.time == 8] == 1).any()
    assert_allclose(answers(blurred, asked), answers(exact, 8), rtol=1e-9)


def test_a_patient_censored_at_an_event_time_is_still_at_risk():
    tied, later = (rs.outcome(D.time + gap * (D.event == 0), D.event) for gap in (0, 0.25))
    assert_allclose(answers(tied, 8.5), answers(later, 8.5), rtol=1e-9)


def test_a_patient_who_enters_at_an_event_time_is_not_yet_at_risk():
    tied, later = (rs.outcome(D.time, D.event, D.entry + gap * (D.entry > 0)) for gap in (0, 0.25))
    assert_allclose(answers(tied, 5), answers(later, 5), rtol=1e-9)
    assert not np.allclose(answers(tied, 5), answers(rs.outcome(D.time, D.event), 5))


def test_everyone_is_at_risk_at_time_zero():
    time = np.maximum(D.time, 8)
    at_zero = rs.outcome(time - 8, D.event)
    assert rs.kaplan_meier(at_zero).table.row(0)[:3] == (
        0,
        150,
        D.event[time == 8].astype(bool).sum(),
    )
    assert_allclose(answers(at_zero, 7), answers(rs.outcome(time, D.event), 15), rtol=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        rs.nelson_aalen,
        lambda y: rs.logrank(y, D.g),
        lambda y: rs.incidence_rate(y, unit="days"),
        lambda y: rs.concordance(y, D.risk),
        lambda y: rs.uno_concordance(y, D.risk),
        lambda y: rs.time_dependent_auc(y, D.risk, 9),
        lambda y: rs.brier_score(y, D.risk, 9),
        lambda y: rs.integrated_brier_score(y, np.outer(D.risk, [0.5, 1]), [5, 9]),
        lambda y: rs.calibration(y, D.risk, 9),
        lambda y: rs.decision_curve(y, D.risk, 9),
    ],
)
def test_several_causes_need_the_one_of_interest(call):
    with pytest.raises(rs.InputError, match=r"several causes \(1, 2\).*cause=1"):
        call(rs.outcome(D.time, D.event))
