"""Outcomes flagged with known errors, for checking corrected associations."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import expit

from riskset.core.arrays import Floats, Seed, Vector, as_floats, as_series
from riskset.core.errors import InputError
from riskset.core.options import as_count, as_generator
from riskset.core.roles import read_flags


def misclassified_cohort(
    patients: int = 1_000,
    coefs: Sequence[float] = (0.0, 1.0),
    sensitivity: float = 0.85,
    specificity: float = 0.90,
    *,
    x_sd: float = 2.0,
    binary: bool = False,
    seed: Seed = 0,
) -> pl.DataFrame:
    """Simulate predictors `x1`, `x2`, ..., the logistic outcome `truth`, and its flag `flagged`.

    `coefs` starts with the intercept. The predictors are independent normals, or with `binary`
    fair coins. The defaults are the design of Huang et al. 2018.
    """
    rng = as_generator(seed)
    x = _predictors(patients, len(coefs) - 1, x_sd, rng)
    x = (x > 0).astype(np.float64) if binary else x
    truth = rng.random(patients) < expit(coefs[0] + x @ np.array(coefs[1:], np.float64))
    flagged = misclassify(truth, sensitivity, specificity, rng)
    return _named(x).with_columns(truth=truth.astype(np.int8), flagged=flagged)


def misclassified_periods(
    patients: int = 2_000,
    intercepts: Sequence[float] = (-2.5,) * 8,
    slopes: Sequence[float] = (0.7,),
    sensitivity: float = 0.80,
    specificity: float = 0.98,
    *,
    dropout: float = 0.05,
    seed: Seed = 0,
) -> pl.DataFrame:
    """Simulate a discrete time to event whose status is flagged afresh in every period.

    The columns are standard normal predictors, the `period` of the first flag or of censoring,
    and `flagged`. `intercepts` are the log-odds of onset by period, and `dropout` is the chance
    of leaving after each.
    """
    rng = as_generator(seed)
    x = _predictors(patients, len(slopes), 1.0, rng)
    hazard = expit(np.add.outer(x @ np.array(slopes, np.float64), intercepts))
    ill = np.logical_or.accumulate(rng.random(hazard.shape) < hazard, axis=1)
    flags = misclassify(ill.ravel(), sensitivity, specificity, rng).to_numpy().reshape(ill.shape)
    ends = (flags == 1) | (rng.random(ill.shape) < dropout)
    ends[:, -1] = True
    last = ends.argmax(axis=1)
    return _named(x).with_columns(period=last + 1, flagged=flags[np.arange(patients), last])


def misclassify(
    truth: Vector, sensitivity: Vector | float, specificity: Vector | float, seed: Seed = 0
) -> pl.Series:
    """Flag each true status, with one accuracy for all or with one for each patient."""
    case = read_flags(as_series(truth, "truth")) == 1
    found, cleared = (
        as_floats(np.full(len(case), value) if np.ndim(value) == 0 else value, name, len(case))
        for name, value in (("sensitivity", sensitivity), ("specificity", specificity))
    )
    chance = np.where(case, found, 1 - cleared)
    if not ((chance >= 0) & (chance <= 1)).all():
        raise InputError("sensitivity and specificity must be proportions, from 0 to 1.")
    return pl.Series("flagged", as_generator(seed).random(len(case)) < chance, pl.Int8)


def _predictors(patients: int, count: int, sd: float, rng: np.random.Generator) -> Floats:
    if count < 1:
        raise InputError("A simulated cohort needs at least one slope.")
    return sd * rng.standard_normal((as_count("patients", patients), count))


def _named(x: Floats) -> pl.DataFrame:
    return pl.DataFrame({f"x{j + 1}": column for j, column in enumerate(x.T)})
