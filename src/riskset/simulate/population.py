"""The true lives behind the simulated records: hypertension, then heart failure or death."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from riskset.core.arrays import Bools, Floats

YEAR = 365.25
FIRST_DAY = date(2008, 1, 1)
LAST_DAY = date(2024, 12, 31)
DATA_CUT = float((LAST_DAY - FIRST_DAY).days)

HAZARD_RATIOS = {
    "lisinopril": 0.70,
    "age": 1.05,
    "male": 1.30,
    "diabetes": 2.00,
    "atrial_fibrillation": 2.20,
    "smoking": 1.50,
    "systolic": 1.015,
    "bmi": 1.04,
    "egfr": 0.99,
}
"""The true effects on heart failure, per unit of each trait at the diagnosis of hypertension."""


@dataclass(frozen=True)
class Population:
    """One entry per patient. Times are whole days from `FIRST_DAY`; infinity is never.

    `baseline` is when hypertension is diagnosed, in those who have it. Traits are as of then.
    """

    birth: Floats
    registration: Floats
    baseline: Floats
    hypertensive: Bools
    traits: dict[str, Floats]
    frailty: Floats
    log_hazard: Floats
    heart_failure: Floats
    death: Floats

    def __len__(self) -> int:
        return len(self.birth)

    @property
    def last_seen(self) -> Floats:
        return np.minimum(self.death, DATA_CUT)


def draw_population(size: int, rng: np.random.Generator) -> Population:
    """Draw patients in whom the sicker are likelier to get lisinopril, which confounds it."""
    registration = np.floor(rng.uniform(0, 12.5 * YEAR, size))
    baseline = registration + np.floor(rng.uniform(0.8, 4, size) * YEAR)
    age = rng.normal(63, 11, size).clip(30, 92)
    frailty = 0.04 * (age - 63) + rng.normal(0, 0.9, size)
    traits = _traits(age, frailty, rng)

    log_hazard = sum(np.log(ratio) * traits[name] for name, ratio in HAZARD_RATIOS.items())
    log_hazard = log_hazard - np.mean(log_hazard)
    log_mortality = 0.08 * (age - 63) + 0.4 * traits["diabetes"] + 0.5 * traits["smoking"]
    onset = _weibull_days(24, 1.2, log_hazard, rng)
    death = _weibull_days(50, 1.3, log_mortality, rng)
    death_in_failure = onset + _weibull_days(12, 1.0, log_mortality, rng)
    return Population(
        birth=baseline - np.round(age * YEAR),
        registration=registration,
        baseline=baseline,
        hypertensive=rng.random(size) < 0.85,
        traits=traits,
        frailty=frailty,
        log_hazard=log_hazard,
        heart_failure=np.where(onset <= death, baseline + onset, np.inf),
        death=baseline + np.minimum(death, death_in_failure),
    )


def chance(log_odds: Floats, rng: np.random.Generator) -> Bools:
    """Flags that are true with the given log odds."""
    return rng.logistic(size=len(log_odds)) < log_odds


def _traits(age: Floats, frailty: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    size = len(age)
    bmi = rng.lognormal(np.log(28), 0.16, size)
    diabetes = chance(-1.5 + 0.6 * frailty + 0.1 * (bmi - 28), rng)
    egfr = (rng.normal(82, 14, size) - 9 * frailty - 7 * diabetes).clip(20, 125)
    traits = {
        "age": age,
        "male": rng.random(size) < 0.5,
        "diabetes": diabetes,
        "atrial_fibrillation": chance(-2.5 + 0.7 * frailty, rng),
        "smoking": chance(-1.3 - 0.02 * (age - 63), rng),
        "systolic": rng.normal(152, 13, size) + 2 * frailty,
        "bmi": bmi,
        "egfr": egfr,
        "lisinopril": chance(-0.5 + 1.8 * diabetes - 0.025 * (egfr - 80), rng),
    }
    return {name: np.asarray(values, np.float64) for name, values in traits.items()}


def _weibull_days(
    scale_years: float, shape: float, log_hazard: Floats, rng: np.random.Generator
) -> Floats:
    years = scale_years * (rng.exponential(size=len(log_hazard)) / np.exp(log_hazard)) ** (
        1 / shape
    )
    return np.ceil(years * YEAR)
