"""Cohorts with simulated chart reviews, and their true cumulative incidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import expit

from riskset.core.arrays import Floats, Seed, Vector, as_times
from riskset.core.errors import InputError, check_choice
from riskset.core.options import as_count, as_generator, as_share

SURROGATES = ("paper", "first_code", "noise")

_FALSE_POSITIVES = 0.12


@dataclass(frozen=True)
class _Weibull:
    """Its scale is `scale` x exp(-`slope` x z0 ** `power`)."""

    scale: float
    shape: float
    slope: float = 0.0
    power: int = 1

    def draw(self, z0: Floats, rng: np.random.Generator) -> Floats:
        return self._scale(z0) * rng.weibull(self.shape, len(z0))

    def cdf(self, time: Floats, z0: Floats) -> Floats:
        return -np.expm1(-((time / self._scale(z0)) ** self.shape))

    def _scale(self, z0: Floats) -> Floats:
        return self.scale * np.exp(-self.slope * z0**self.power)


class _Logistic:
    def draw(self, z0: Floats, rng: np.random.Generator) -> Floats:
        return rng.logistic(15 - 4 * z0, 3)

    def cdf(self, time: Floats, z0: Floats) -> Floats:
        return expit((time - 15 + 4 * z0) / 3)


class _TwoWaves:
    early, late, early_share = _Weibull(6, 4), _Weibull(25, 2.5, 0.3), 0.25

    def draw(self, z0: Floats, rng: np.random.Generator) -> Floats:
        is_early = rng.random(len(z0)) < self.early_share
        return np.where(is_early, self.early.draw(z0, rng), self.late.draw(z0, rng))

    def cdf(self, time: Floats, z0: Floats) -> Floats:
        late = self.late.cdf(time, z0)
        return late + self.early_share * (self.early.cdf(time, z0) - late)


@dataclass(frozen=True)
class _Setting:
    follow_up: _Weibull = _Weibull(10, 1.5, 0.5)
    onset: _Weibull | _Logistic | _TwoWaves = _Weibull(15, 2.5, 0.3)
    false_positives: Callable[[Floats], Floats | float] = lambda _: _FALSE_POSITIVES
    distorted_codes: bool = False
    data_cut: float | None = None


_SETTINGS = {
    1: _Setting(),
    2: _Setting(onset=_Weibull(15, 2.5)),
    3: _Setting(onset=_Weibull(15, 2.5, 0.3, power=2)),
    4: _Setting(onset=_Logistic()),
    5: _Setting(follow_up=_Weibull(10, 1.5)),
    6: _Setting(follow_up=_Weibull(10, 1.5, 0.5, power=2)),
    7: _Setting(distorted_codes=True),
    8: _Setting(
        onset=_TwoWaves(), false_positives=lambda c: 0.05 + 0.35 * np.exp(-((c - 11) ** 2) / 16)
    ),
    9: _Setting(data_cut=14),
}


@dataclass(frozen=True)
class ReviewedCohort:
    """A simulated table, and the curve that an estimator should recover from it.

    Attributes
    ----------
    table
        `follow_up`, `label` (null unless reviewed), `screen`, `z0`, `code_time`, and the truth
        that a real study never sees: `status` and `onset`.
    """

    table: pl.DataFrame
    setting: int

    def true_incidence(self, times: Vector) -> Floats:
        """The share of the population with an onset by each time."""
        nodes, weights = np.polynomial.legendre.leggauss(32)
        return _SETTINGS[self.setting].onset.cdf(as_times(times)[:, None], nodes) @ weights / 2

    def review(self, charts: pl.DataFrame) -> "ReviewedCohort":
        """Review the charts that `choose_charts` drew, in place of the random sample."""
        table = self.table.with_columns(
            charts["sampling_probability"], label=pl.when(charts["chosen"]).then("status")
        )
        return replace(self, table=table)


def reviewed_cohort(
    setting: int = 1,
    patients: int = 10_000,
    charts: int = 200,
    *,
    surrogate: str = "first_code",
    sensitivity: float = 0.99,
    screened: bool = True,
    seed: Seed = 0,
) -> ReviewedCohort:
    """Simulate a cohort in which a random sample of screen-positives is reviewed.

    Parameters
    ----------
    setting
        1 to 6 are those of Ahuja et al. 2021. 7 distorts the code times; 8 has an early wave
        of onsets, and false positives that rise and fall; 9 has whole-number follow-up and a
        data cut.
    surrogate
        "first_code": a noisy onset time, null if it falls after follow-up. "paper": the same,
        seen whenever it falls. "noise": the paper's, shuffled among patients.
    sensitivity
        The share of cases that the screen finds.
    screened
        If False, everyone is screen-positive.
    """
    if setting not in _SETTINGS:
        raise InputError(f"setting must be from 1 to {len(_SETTINGS)}, not {setting!r}.")
    check_choice("surrogate", surrogate, SURROGATES)
    patients, sensitivity = as_count("patients", patients), as_share("sensitivity", sensitivity)
    design, rng = _SETTINGS[setting], as_generator(seed)
    z0 = rng.uniform(-1, 1, patients)
    follow_up = design.follow_up.draw(z0, rng)
    if design.data_cut is not None:
        follow_up = np.ceil(follow_up).clip(max=design.data_cut)
    onset = design.onset.draw(z0, rng)
    status = onset <= follow_up
    chance = np.where(status, sensitivity, design.false_positives(follow_up))
    screen = rng.random(patients) < (chance if screened else 1)
    charts = as_count("charts", charts, least=0, most=int(screen.sum()))
    label = np.full(patients, np.nan)
    drawn = rng.choice(np.flatnonzero(screen), charts, replace=False)
    label[drawn] = status[drawn]

    typical = onset + 1
    if design.distorted_codes:
        unrelated = rng.random(patients) < 0.3
        typical = np.where(unrelated, rng.uniform(0, 30, patients), onset / 2 + 8 * (z0 > 0))
    code_time = rng.normal(typical, follow_up.std() / 2)
    if surrogate == "noise":
        rng.shuffle(code_time)
    elif surrogate == "first_code":
        code_time = np.where(code_time <= follow_up, code_time.clip(0), np.nan)

    columns = {"follow_up": follow_up, "label": label, "screen": screen, "z0": z0}
    table = pl.DataFrame(
        {**columns, "code_time": code_time, "status": status, "onset": onset}, nan_to_null=True
    )
    return ReviewedCohort(table.cast({"label": pl.Int8, "status": pl.Int8}), setting)
