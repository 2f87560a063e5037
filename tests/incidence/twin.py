"""The estimators as their formulas read, with exact sums and a matrix wherever one is obvious."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import riskset as rs


def normal(distance, bandwidth):
    return np.exp(-0.5 * (distance / bandwidth) ** 2)


def relative_hazards(c, z):
    return np.exp(z @ np.asarray(rs.Cox().fit(z, rs.outcome(c, c < c.max())).coef_))


def logistic(x, y, weights, penalty):
    coefs = np.zeros(x.shape[1])
    for _ in range(40):
        p = expit(x @ coefs)
        hessian = (x.T * weights * p * (1 - p)) @ x + np.diag(penalty)
        coefs += np.linalg.solve(hessian, x.T @ (weights * (y - p)) - penalty * coefs)
    return coefs, np.linalg.inv(hessian)


def scornet(c, y, s, z, features, rho, t, a, b):
    """For follow-up without ties."""
    r, seen = relative_hazards(c, z), ~np.isnan(y)
    jumps = 1 / ((c[None, :] >= c[:, None]) @ r)
    density = normal(c[:, None] - c, a) @ jumps * r * np.exp(-r * ((c <= c[:, None]) @ jumps))
    x = np.column_stack([np.ones(len(c)), z, features])
    w = (normal(c - t, b) / density / rho)[seen]
    coefs, inverse = logistic(x[seen], y[seen], w, np.zeros(x.shape[1]))
    p = expit(x @ coefs)
    u = normal(c - t, a) / density
    u /= u.sum()
    estimate = u @ (s * p)
    leverage = w * (p * (1 - p) * np.einsum("ij,jk,ik->i", x, inverse, x))[seen]
    left_out = w / w.sum() * (y - p)[seen] / (1 - leverage.clip(max=0.9))
    return estimate, np.sqrt((u @ s) ** 2 * left_out @ left_out + u**2 @ (s * p - estimate) ** 2)


def stabilised_weights(c, r):
    times = np.unique(c)
    jumps = np.full(len(times), np.inf)
    for k, time in enumerate(times[:-1]):
        tied = r[c == time]
        jumps[k] = (1 / (r[c >= time].sum() - np.arange(len(tied)) / len(tied) * tied.sum())).sum()
    at = times.searchsorted(c)
    before = np.append(0, np.cumsum(jumps))[at]

    def chance(risk):
        return np.exp(-before * risk) * -np.expm1(-jumps[at] * risk)

    typical = np.quantile(r, (np.arange(32) + 0.5) / 32)
    return np.mean([chance(risk) for risk in typical], axis=0) / chance(r)


def pooled(c, y, s, z, features, rho, t, a, b):
    w, seen = stabilised_weights(c, relative_hazards(c, z)), ~np.isnan(y)
    x = np.column_stack([c, np.sqrt(c), z, features])
    x = np.column_stack([np.ones(len(c)), (x - x[s].mean(0)) / x[s].std(0)])
    coefs, inverse = logistic(x[seen], y[seen], 1, np.append(0, np.full(x.shape[1] - 1, 0.3)))
    p = expit(x @ coefs)
    v, e = p * (1 - p), (y - p)[seen]

    design = np.column_stack([np.ones(len(c)), c - t, (c - t) ** 2, z - z.mean(0)])
    weighted = design.T * w * normal(c - t, a)
    smoother = np.linalg.solve(weighted @ design, weighted)
    share, beta = smoother[0], smoother @ (s * p)
    q = np.clip(share @ s, 0, 1)
    k = (w * normal(c - t, b) / rho)[seen]
    k /= k.sum()

    g = (share * s * v) @ x - q * (k * v[seen]) @ x[seen]
    influence = q * k + x[seen] @ inverse @ g
    leverage = (v * np.einsum("ij,jk,ik->i", x, inverse, x))[seen].clip(max=0.9)
    variance = max(np.sum((influence * e / (1 - leverage)) ** 2), influence**2 @ v[seen])
    variance += share**2 @ (s * p - design @ beta) ** 2 + np.var(z @ beta[3:], ddof=1) / len(c)
    return beta[0] + q * k @ e, np.sqrt(variance)


def proportional_hazards(c, y, s, z, basis, lower, times):
    """Maximise the likelihood of status, whose baseline is `basis(parameters, time)`."""
    weights = np.where(s, ~np.isnan(y) * s.sum() / np.sum(~np.isnan(y)), 1)
    case, used, p = y == 1, weights > 0, z.shape[1]

    def loss(theta):
        hazard = basis(theta[p:], c[used]) * np.exp(z[used] @ theta[:p])
        return weights[used] @ np.where(case[used], -np.log1p(1e-12 - np.exp(-hazard)), hazard)

    start = np.append(np.zeros(p), np.full(len(lower), 0.1))
    bounds = [(None, None)] * p + [(least, None) for least in lower]
    theta = minimize(loss, start, bounds=bounds, options={"ftol": 1e-14, "maxfun": 50_000}).x
    return -np.expm1(-np.outer(basis(theta[p:], times), np.exp(z @ theta[:p]))).mean(axis=1)
