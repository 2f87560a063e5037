"""Curves, tests, metrics and states."""

import io
from functools import partial

import numpy as np
import polars as pl

import riskset as rs
from benchmarks.scaling.steps import HORIZON, TIES, TIMES, call, table


def curves(n, kind):
    d = table(n, kind)
    yield call(rs.outcome, d.rows["time"], d.rows["event"])
    for function in rs.kaplan_meier, rs.nelson_aalen, rs.logrank:
        yield call(function, d.y, d.rows["sex"])
    for function in rs.cumulative_incidence, rs.gray_test:
        yield call(function, d.causes, by=d.rows["sex"])
    yield call(rs.incidence_rate, d.y, unit="days")


def drawn(result):
    """Plot and render, since Matplotlib does most of its work when a figure is saved."""
    from matplotlib.figure import Figure

    result.plot(Figure().add_subplot()).figure.savefig(io.BytesIO(), format="svg")


def curve_results(n, kind):
    """Each step builds its curve afresh, since a curve keeps what it has worked out."""
    d = table(n, kind)
    survival = partial(rs.kaplan_meier, d.y, d.rows["sex"])
    late = rs.outcome(d.y["time"] + 1, d.causes["event"], (np.arange(n) % 2) * d.y["time"] / 2)
    yield "at", lambda: survival().at(TIMES)
    yield "table", lambda: survival().table
    yield "print", lambda: repr(survival())
    yield "median", lambda: survival().median()
    yield "restricted_mean", lambda: survival().restricted_mean(TIMES)
    yield "plot", lambda: drawn(survival())
    yield "incidence, late entry", lambda: rs.cumulative_incidence(late).at(TIMES)
    yield "at_risk, late entry", lambda: rs.kaplan_meier(late).at_risk(TIMES)


def many_groups(n, kind):
    d = table(n, kind)
    sites, matched = np.arange(n) % 50, np.arange(n) // 50
    yield "kaplan_meier, 50", lambda: rs.kaplan_meier(d.y, sites).at(TIMES, beyond="missing")
    yield "logrank, 50", partial(rs.logrank, d.y, sites)
    yield "logrank, 50, weights", partial(rs.logrank, d.y, sites, weights=d.risk)
    yield "gray_test, 50", partial(rs.gray_test, d.causes, sites)
    yield "logrank, strata of 50", partial(rs.logrank, d.y, d.rows["sex"], strata=matched)
    yield "gray_test, strata of 50", partial(rs.gray_test, d.causes, d.rows["sex"], strata=matched)
    yield "concordance, strata of 50", partial(rs.concordance, d.y, d.risk, strata=matched)
    yield "incidence_rate, 50", partial(rs.incidence_rate, d.y, sites, unit="days")


def metrics(n, kind):
    d = table(n, kind)
    yield call(rs.concordance, d.y, d.risk)
    for function in (
        rs.uno_concordance,
        rs.time_dependent_auc,
        rs.brier_score,
        rs.calibration,
        rs.decision_curve,
    ):
        yield call(function, d.y, d.risk, HORIZON)
    yield call(rs.integrated_brier_score, d.y, np.outer(d.risk, [0.2, 0.4, 1]), TIMES)


def stages(n, kind):
    """A second stay, of the same length, for those whose first ends in cause 1."""
    d = table(n, kind)
    first = pl.DataFrame({"entry": 0.0, "time": d.causes["time"], "to": d.causes["event"]})
    first = first.with_row_index("patient_id").with_columns(
        pl.lit("well").alias("from"), pl.col("to").replace_strict([0, 1, 2], [None, "ill", "dead"])
    )
    second = first.filter(to="ill").with_columns(
        pl.lit("ill").alias("from"),
        entry="time",
        time=2 * pl.col("time"),
        to=pl.when(pl.col("patient_id") % 2 == 0).then(pl.lit("dead")),
    )
    stays = pl.concat([first, second])
    X = d.X.select("age", "sex").with_row_index("patient_id")
    cox = rs.MultiStateCox()
    yield call(rs.state_probabilities, stays)
    yield call(cox.fit, X, stays)
    yield call(cox.predict_states, X, TIMES, "well")


JOBS = {
    "curves": (curves, TIES),
    "curve results": (curve_results, TIES),
    "many groups": (many_groups, TIES),
    "metrics": (metrics, TIES),
    "stages": (stages, TIES),
}
