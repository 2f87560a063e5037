"""Coefficients with their uncertainty, as a table and as a print-out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from riskset.core.arrays import Floats, Ints
from riskset.core.display import Printable
from riskset.core.errors import InputError, warn
from riskset.curves.intervals import check_level

FEW_CLUSTERS = 10


def coefficient_table(
    terms: Sequence[str], estimate: Floats, se: Floats, level: float, df: Floats | None = None
) -> pl.DataFrame:
    """Wald intervals and tests, from Student's t if `df` is given. NaN becomes null."""
    check_level(level)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        z, tail = -np.abs(estimate / se), (1 + level) / 2
        margin = se * (special.ndtri(tail) if df is None else special.stdtrit(df, tail))
        lower, upper = estimate - margin, estimate + margin
        columns = {
            "estimate": estimate,
            "se": se,
            "lower": lower,
            "upper": upper,
            "p": 2 * (special.ndtr(z) if df is None else special.stdtr(df, z)),
            "ratio": np.exp(estimate),
            "ratio_lower": np.exp(lower),
            "ratio_upper": np.exp(upper),
        }
    return pl.DataFrame({"term": pl.Series(terms, dtype=pl.String), **columns}, nan_to_null=True)


def headline(table: pl.DataFrame) -> pl.DataFrame:
    """The columns of a summary that a print-out shows, ratios first."""
    return table.select("term", "ratio", "ratio_lower", "ratio_upper", "estimate", "se", "p")


def check_clusters(clusters: Ints | None) -> None:
    """Refuse a single cluster, and warn of too few for the sandwich to be trusted."""
    if clusters is None:
        return
    count = int(clusters.max()) + 1
    if count == 1:
        raise InputError("Every row is in one group, so clustered errors cannot be estimated.")
    if count < FEW_CLUSTERS:
        warn(
            f"With only {count} groups, clustered errors tend to be too small. "
            "Stratify by the group instead, or make it a term."
        )


def sandwich(bread: Floats, scores: Iterable[Floats], clusters: Ints | None) -> Floats:
    """The robust covariance, from each column's score per row, summed within clusters."""
    meat = np.array([row if clusters is None else np.bincount(clusters, row) for row in scores])
    return bread @ (meat @ meat.T) @ bread if len(bread) else bread


@dataclass(frozen=True, repr=False)
class Description(Printable):
    """A fitted regression in words, over its hazard ratios."""

    lines: tuple[str, ...]
    table: pl.DataFrame

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return "\n".join(self.lines), headline(self.table)
