"""Events per person-time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Vector, as_times, as_weights
from riskset.core.display import Printable
from riskset.core.errors import InputError, check_choice
from riskset.core.outcome import Outcome, as_outcome, entry_of, resolve_cause, warn_if_absent
from riskset.core.settings import DAYS_PER_YEAR
from riskset.curves.groups import in_group, split
from riskset.curves.intervals import check_level, limits

_PER_YEAR = {"days": DAYS_PER_YEAR, "weeks": DAYS_PER_YEAR / 7, "months": 12.0, "years": 1.0}


@dataclass(frozen=True, repr=False)
class IncidenceRate(Printable):
    """`table` has `events, person_years, estimate, lower, upper`, after `group` if grouped."""

    table: pl.DataFrame
    per: float
    level: float

    def _display(self) -> tuple[str, pl.DataFrame]:
        heading = f"Events per {self.per:,g} person-years, with a {100 * self.level:g}% interval"
        return heading, self.table


def incidence_rate(
    y: Outcome,
    by: Vector | None = None,
    weights: Vector | None = None,
    *,
    unit: str,
    cause: int | None = None,
    per: float = 1000,
    level: float = 0.95,
) -> IncidenceRate:
    """Events per 1,000 person-years at risk, with an exact Poisson interval.

    Parameters
    ----------
    unit
        The unit of the outcome's times: "days", "weeks", "months" or "years".
    weights
        Sampling weights. The interval is then from the sandwich variance, on the log scale.
    """
    y = as_outcome(y)
    check_choice("unit", unit, _PER_YEAR)
    check_level(level)
    if not as_times([per], "per")[0]:
        raise InputError("per must be a positive number of person-years, such as 1000.")
    mass, entry = as_weights(weights, len(y)), entry_of(y)
    warn_if_absent(y, cause := resolve_cause(y, cause))
    events = mass * (y["event"] == cause)
    years = mass * (y["time"] - (0 if entry is None else entry)) / _PER_YEAR[unit]
    table = []
    for label, rows in split(by, len(y)).items():
        count, exposure = events[rows].sum(), years[rows].sum()
        if exposure == 0:
            raise InputError(
                f"There is no time at risk{in_group(label)}, so the rate is undefined."
            )
        if weights is None:
            bounds = _exact(count, level)
        else:
            bounds = _sandwich(events[rows], years[rows], level)
        estimate, lower, upper = np.array([count, *bounds]) * per / exposure
        table.append((label, count, exposure, estimate, lower, upper))
    names = ["group", "events", "person_years", "estimate", "lower", "upper"]
    frame = pl.DataFrame(table, names, orient="row").with_columns(pl.col("upper").fill_nan(None))
    return IncidenceRate(frame.drop("group") if by is None else frame, per, level)


def _exact(count: float, level: float) -> tuple[float, float]:
    from scipy.special import gammaincinv

    tail = (1 - level) / 2
    return gammaincinv(count, tail) if count else 0.0, gammaincinv(count + 1, 1 - tail)


def _sandwich(events: Floats, years: Floats, level: float) -> tuple[float, float]:
    count = events.sum()
    if not count:
        return 0.0, np.nan
    se = np.linalg.norm(events - years * count / years.sum())
    lower, upper = limits(np.array(count), np.array(se), "log", level, np.inf)
    return float(lower), float(upper)
