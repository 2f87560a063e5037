"""Weibull and Cox regression on current status: comparators that assume proportional hazards.

Both use the reviewed charts, weighted up to all screen-positives, and every screen-negative as
a non-case. Neither uses the surrogates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.jit import kernel
from riskset.incidence.kernels import Estimate
from riskset.incidence.status import CurrentStatus, standardised

_WIDEST_LOG_HAZARD = 50.0


@dataclass(frozen=True)
class _Sample:
    """The rows whose status is known or assumed, with weights that sum to 1."""

    rows: Ints
    case: Bools
    weights: Floats
    chart_shares: Floats

    @classmethod
    def of(cls, patients: CurrentStatus) -> "_Sample":
        reviewed = patients.reviewed
        shares = 1 / patients.probability[reviewed]
        shares /= shares.sum()
        weights = 1.0 - patients.screen
        weights[reviewed] = shares * patients.screen.sum()
        rows = np.flatnonzero(weights)
        return cls(rows, patients.label[rows] == 1, weights[rows] / len(patients), shares)

    def loss(self, log_hazard: Floats) -> tuple[float, Floats]:
        """Minus the log likelihood, and its derivative by each row's log cumulative hazard."""
        hazard = _hazard(log_hazard)
        risk = -np.expm1(-hazard)
        loss = np.where(self.case, -np.log(risk), hazard)
        slope = np.where(self.case, hazard * (risk - 1) / risk, hazard)
        return float(self.weights @ loss), self.weights * slope

    def result(self, estimate: Floats, variance: Floats) -> Estimate:
        shares = np.broadcast_to(self.chart_shares, (len(estimate), len(self.chart_shares)))
        return Estimate.from_shares(estimate, variance, shares)


def weibull(patients: CurrentStatus, times: Floats) -> Estimate:
    """A complementary log-log regression on log follow-up, with a sandwich variance."""
    sample, covariates = _Sample.of(patients), standardised(patients.baseline)
    log_time = np.log(patients.follow_up[sample.rows] / patients.spread)
    x = np.column_stack([np.ones(len(log_time)), log_time, covariates[sample.rows]])

    def objective(coefs: Floats) -> tuple[float, Floats]:
        loss, slope = sample.loss(x @ coefs)
        return loss, slope @ x

    coefs = minimize(objective, np.zeros(x.shape[1]), jac=True, method="BFGS", tol=1e-9).x
    hazard = _hazard(x @ coefs)
    curvature = sample.weights * hazard**2 * np.exp(-hazard) / -np.expm1(-hazard)
    influence = sample.loss(x @ coefs)[1][:, None] * x @ np.linalg.pinv((x.T * curvature) @ x)
    covariance = influence.T @ influence

    estimate, variance = np.zeros(len(times)), np.zeros(len(times))
    offset = coefs[0] + covariates @ coefs[2:]
    for k in np.flatnonzero(times):
        log_at = np.log(times[k] / patients.spread)
        hazard = _hazard(offset + coefs[1] * log_at)
        risk = -np.expm1(-hazard)
        slope = hazard * (1 - risk) / len(risk)
        gradient = np.concatenate([slope.sum() * np.array([1, log_at]), slope @ covariates])
        estimate[k] = risk.mean()
        variance[k] = gradient @ covariance @ gradient + risk.var() / len(risk)
    return sample.result(estimate, variance)


def cox(patients: CurrentStatus, times: Floats) -> Estimate:
    """The same with a free baseline, which is profiled out. It has no plug-in variance."""
    sample, covariates = _Sample.of(patients), standardised(patients.baseline)
    follow_up, x = patients.follow_up[sample.rows], covariates[sample.rows]
    case_times = np.unique(follow_up[sample.case])
    step = case_times.searchsorted(follow_up, "right")  # 0 before the baseline's first jump.
    first_case = step[sample.case].searchsorted(np.arange(1, len(case_times) + 2))

    def log_baseline(coefs: Floats) -> Floats:
        risk = _hazard(x @ coefs)
        controls = np.bincount(step, sample.weights * risk * ~sample.case)[1:].astype(float)
        levels = _pool_steps(sample.weights[sample.case], risk[sample.case], first_case, controls)
        return np.append(-np.inf, np.log(levels))

    def objective(coefs: Floats) -> tuple[float, Floats]:
        loss, slope = sample.loss(log_baseline(coefs)[step] + x @ coefs)
        return loss, slope @ x

    coefs = np.zeros(x.shape[1])
    if len(coefs):
        coefs = minimize(objective, coefs, jac=True, method="BFGS", tol=1e-8).x
    levels, at = np.unique(
        log_baseline(coefs)[case_times.searchsorted(times, "right")], return_inverse=True
    )
    eta = covariates @ coefs
    estimate = np.array([-np.expm1(-_hazard(level + eta)).mean() for level in levels])
    return sample.result(estimate[at], np.full(len(times), np.nan))


def _hazard(log_hazard: Floats) -> Floats:
    return np.exp(log_hazard.clip(-_WIDEST_LOG_HAZARD, _WIDEST_LOG_HAZARD))


@kernel
def _pool_steps(weights: Floats, risk: Floats, first_case: Ints, controls: Floats) -> Floats:
    """The likeliest non-decreasing cumulative hazard, by pooling adjacent violators.

    Step k holds the cases from `first_case[k]`, and `controls[k]` is its non-cases' total risk.
    """
    n_steps = len(controls)
    start, level = np.empty(n_steps + 1, np.int64), np.empty(n_steps)
    blocks = 0
    for k in range(n_steps):
        start[blocks] = k
        while True:
            cases = slice(first_case[start[blocks]], first_case[k + 1])
            control_risk = controls[start[blocks] : k + 1].sum()
            level[blocks] = _likeliest_level(weights[cases], risk[cases], control_risk)
            if blocks == 0 or level[blocks - 1] < level[blocks]:
                break
            blocks -= 1
        blocks += 1
    start[blocks] = n_steps
    result = np.empty(n_steps)
    for block in range(blocks):
        result[start[block] : start[block + 1]] = level[block]
    return result


@kernel
def _likeliest_level(weights: Floats, risk: Floats, control_risk: float) -> float:
    """Newton's method from below the root, whence it climbs a convex score without overshooting."""
    if control_risk == 0:
        return np.inf
    cases, case_risk = 0.0, 0.0
    for i in range(len(risk)):
        cases += weights[i]
        case_risk += weights[i] * risk[i]
    level = cases / (control_risk + case_risk / 2)
    for _ in range(100):
        score, curvature = -control_risk, 0.0
        for i in range(len(risk)):
            odds = 1 / np.expm1(level * risk[i])
            score += weights[i] * risk[i] * odds
            curvature += weights[i] * risk[i] ** 2 * odds * (1 + odds)
        if score <= 1e-10 * level * curvature:
            break
        level += score / curvature
    return level
