"""A wide, incomplete table shaped like the coronary cohort of Steele et al. 2018."""

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Floats, Seed
from riskset.core.options import as_count, as_generator

_SMOKING = {"never": (0.45, 0.0), "former": (0.35, 0.15), "current": (0.20, 0.45)}  # share, effect
_N_CONDITIONS = 8
_LABS_WITH_EFFECT = 24
_CODES_WITH_EFFECT = 80


def wide_cohort(patients: int = 82_000, variables: int = 586, seed: Seed = 0) -> pl.DataFrame:
    """Simulate predictors, then `time` in days, `event` (22% of rows) and `true_risk`.

    The predictors are `age`, `sex`, `smoking`, a fifth `lab_*` with informative gaps, and
    `code_*` flags, all correlated through hidden conditions. `true_risk` is the log hazard.
    It knows the unmeasured values too, so no model quite reaches its concordance.
    """
    as_count("patients", patients, least=100)
    as_count("variables", variables, least=20)
    rng = as_generator(seed)
    age = rng.normal(68, 12, patients).clip(18, 100).round(1)
    male = rng.random(patients) < 0.57
    shares, effects = np.array(list(_SMOKING.values())).T
    smoking = rng.choice(len(_SMOKING), patients, p=shares)
    older = (age - 68) / 12
    conditions = 0.25 * older + 0.97 * rng.standard_normal((_N_CONDITIONS, patients))

    n_labs = round((variables - 3) / 5)
    labs, lab_effect, first_lab = _labs(conditions, n_labs, rng)
    codes, code_effect = _codes(conditions, variables - 3 - n_labs, rng)

    log_hazard = older * (0.73 + 0.08 * older) + effects[smoking]
    log_hazard += 0.56 * (_z_score(lab_effect) + _z_score(code_effect))
    log_hazard += 0.2 * male * (1 + first_lab)
    log_hazard += 0.6 * codes[0] * codes[1] - 0.3 * older * codes[2]
    log_hazard -= log_hazard.mean()
    return pl.DataFrame(
        {
            "age": age,
            "sex": male.astype(np.int8),
            "smoking": pl.Series(list(_SMOKING)).gather(smoking),
            **{f"lab_{j:03d}": lab for j, lab in enumerate(labs)},
            **{f"code_{j:03d}": code.view(np.int8) for j, code in enumerate(codes)},
            **_follow_up(log_hazard, rng),
            "true_risk": log_hazard,
        }
    )


def _labs(
    conditions: Floats, count: int, rng: np.random.Generator
) -> tuple[list[pl.Series], Floats, Floats]:
    """The recorded values, their joint effect, and the first lab's hidden standard score."""
    recorded, total = [], np.zeros(conditions.shape[1])
    for j in range(count):
        condition = conditions[j % _N_CONDITIONS]
        score = _sign_of(condition, rng)
        concern = 0.5 * condition + 0.3 * np.abs(score) + rng.standard_normal(len(score))
        taken = concern > np.quantile(concern, rng.uniform(0.1, 0.8))
        values = np.round(rng.uniform(5, 100) * np.exp(score / 4), 2)
        recorded.append(pl.Series(np.where(taken, values, np.nan), nan_to_null=True))
        if j == 0:
            first = score
        if j < _LABS_WITH_EFFECT:
            both_tails_harm = j % 3 == 1
            harm = 0.6 * (score**2).clip(max=6) if both_tails_harm else score
            total += (harm + taken / 2) * 3 / (3 + j)
    return recorded, total, first


def _codes(conditions: Floats, count: int, rng: np.random.Generator) -> tuple[list[Bools], Floats]:
    """The flags and their joint effect. The first few are common, and every fourth protects."""
    flags, total = [], np.zeros(conditions.shape[1])
    for j in range(count):
        liability = _sign_of(conditions[j % _N_CONDITIONS], rng)
        prevalence = np.exp(rng.uniform(*np.log([0.05 if j < 8 else 0.005, 0.4])))
        flags.append(liability > np.quantile(liability, 1 - prevalence))
        if j < _CODES_WITH_EFFECT:
            total += flags[j] * (-0.7 if j % 4 == 3 else 1) * 8 / (8 + j)
    return flags, total


def _sign_of(condition: Floats, rng: np.random.Generator) -> Floats:
    """A noisy standard-normal reflection of a hidden condition."""
    correlation = rng.uniform(0.3, 0.7)
    noise = rng.standard_normal(len(condition))
    return correlation * condition + np.sqrt(1 - correlation**2) * noise


def _z_score(values: Floats) -> Floats:
    return (values - values.mean()) / values.std()


def _follow_up(log_hazard: Floats, rng: np.random.Generator) -> dict[str, pl.Series]:
    """Weibull deaths, scaled so that 22% fall within up to ten years of observation."""
    unscaled = (rng.exponential(size=len(log_hazard)) / np.exp(log_hazard)) ** (1 / 1.1)
    observed_for = rng.uniform(30, 3650, len(log_hazard))
    death = unscaled * np.quantile(observed_for / unscaled, 0.78)
    return {
        "time": pl.Series(np.ceil(np.minimum(death, observed_for)), dtype=pl.Int32),
        "event": pl.Series(death <= observed_for).cast(pl.Int8),
    }
