import numpy as np
import pytest

import riskset as rs
from riskset.curves.steps import Timeline, lagged, ratio
from tests.curves.classic import awkward, fixed_table

D = fixed_table()
Y = rs.outcome(D.time, D.event)


def test_logrank_by_hand():
    # Group a expects 1/2 + 1/3 of the first two events, with variance 1/4 + 2/9.
    found = rs.logrank(rs.outcome([1, 2, 3, 4], [1, 1, 1, 0]), ["a", "a", "b", "b"])
    assert found.statistic == pytest.approx((2 - 5 / 6) ** 2 / (1 / 4 + 2 / 9))
    assert found.table["expected"].to_list() == pytest.approx([5 / 6, 13 / 6])


def test_logrank_matches_r():
    # survdiff(Surv(time, event == 1) ~ g + strata(s), d, rho = 0.5)
    assert rs.logrank(Y, D.g, cause=1, strata=D.s, rho=0.5).statistic == pytest.approx(0.6853522561)
    # coxph(Surv(entry, time, event == 1) ~ factor(g), d, weights = w, id = i, ties = "breslow",
    #       robust = TRUE)$rscore
    weighted = rs.logrank(rs.outcome(D.time, D.event, D.entry), D.g, cause=1, weights=D.w)
    assert (weighted.statistic, weighted.df) == pytest.approx((1.061247873, 2))


def test_gray_matches_cmprsk():
    # with(d, cuminc(time, event, g, s, rho = 1))$Tests, then without s and rho
    found = [rs.gray_test(Y, D.g, cause, strata=D.s, rho=1).statistic for cause in (1, 2)]
    found += [rs.gray_test(Y, D.g, cause).statistic for cause in (1, 2)]
    assert found == pytest.approx([0.3954971446, 0.3112602504, 0.3551462592, 0.4849428125])


def plain_gray(y, group):
    """The statistic, from the score's sensitivity to each group's counts at each time."""
    steps = [Timeline(y, 1).count(1.0 * (group == g)) for g in range(group.max() + 1)]
    size, events = np.array([ratio(1, s.mass) for s in steps]), np.array([s.events for s in steps])
    total, failing = size.sum(axis=0), events.sum(axis=0)
    jump = ratio(failing, total)
    spared, variance = 1 - np.cumsum(jump), 0
    for g, s in enumerate(steps):
        direct = size * (np.eye(len(steps))[:, [g]] - ratio(size[g], total))
        later = direct * ratio(jump, lagged(spared, 1)) @ np.tri(len(jump), k=-1)
        on_others = ratio(spared, s.survival) * later
        on_events = direct + later - on_others
        untied = 1 - ratio(failing - 1, total * lagged(s.survival, 1) - 1)
        variance += (on_events * untied * s.mass * jump) @ on_events.T
        untied = 1 - ratio(s.competing - 1, s.at_risk - 1)
        variance += (on_others * untied * s.mass**2 * s.competing) @ on_others.T
    exposed = size * [1 - lagged(s.incidence, 0) for s in steps]
    score = events.sum(axis=1) - ratio(exposed, exposed.sum(axis=0)) @ failing
    return score[1:] @ np.linalg.solve(variance[1:, 1:], score[1:])


@pytest.mark.parametrize("seed", range(6))
def test_gray_matches_its_plain_twin_with_late_entry_and_groups_that_empty(seed):
    y, group = awkward(seed, causes=2, late=seed % 2)[0], np.arange(60) % (2 + seed)
    assert rs.gray_test(y, group).statistic == pytest.approx(plain_gray(y, group), rel=1e-9)


def test_a_group_never_at_risk_adds_no_degree_of_freedom():
    y, by = rs.outcome([1, 2, 3, 4, 0.5], [1, 1, 1, 0, 0]), np.array([0, 1, 0, 1, 2])
    for test in rs.logrank, rs.gray_test:
        assert test(y, by).df == 1
        assert test(y, by).statistic == pytest.approx(test(y[:4], by[:4]).statistic)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.logrank(Y, D.g), "several causes"),
        (lambda: rs.gray_test(Y, D.g * 0), "by holds 1"),
        (lambda: rs.gray_test(Y, D.untied), "by holds 150"),
        (lambda: rs.gray_test(Y, D.g, cause=3), "no events of cause 3"),
        (lambda: rs.gray_test(Y, D.g, strata=D.g), "cannot be compared"),
        (lambda: rs.logrank(Y, D.g, cause=1, strata=D.g), "cannot be compared"),
        (lambda: rs.incidence_rate(Y, unit="day", cause=1), "Did you mean 'days'"),
        (lambda: rs.incidence_rate(rs.outcome([0], [1]), unit="days"), "no time at risk"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(rs.InputError, match=message):
        call()


def test_rate_counts_time_from_entry_and_has_an_exact_interval():
    y = rs.outcome(np.full(20, 5), [1] * 7 + [0] * 13, np.full(20, 2))
    table = rs.incidence_rate(y, by=[0] * 10 + [1] * 10, unit="months", per=1).table
    # poisson.test(7, 2.5)
    assert table.row(0) == pytest.approx((0, 7, 2.5, 2.8, 1.125745221, 5.769070145))
    assert table.row(1) == pytest.approx((1, 0, 2.5, 0, 0, -np.log(0.025) / 2.5))
    assert rs.incidence_rate(rs.outcome([365.25], [1]), unit="days").table["estimate"][0] == 1000


def test_larger_sampling_weights_do_not_narrow_a_rate():
    small, large = (
        rs.incidence_rate(Y, weights=D.w * scale, unit="years", cause=1).table.row(0)[2:]
        for scale in (1, 50)
    )
    assert small == pytest.approx(large)
    assert small[0] == pytest.approx(1000 * (D.w @ (D.event == 1)) / (D.w @ D.time))
