"""Reference levels and units that make a table of ratios easy to read."""

import numpy as np
import polars as pl

from riskset.core.arrays import Floats

RATIOS = ("ratio", "ratio_lower", "ratio_upper")


def commonest_first(column: pl.Series) -> pl.Series:
    """Make the commonest of many levels the reference. Two levels keep their sorted order."""
    counts = column.drop_nulls().alias("level").value_counts().sort("level")
    if len(counts) > 2:
        counts = counts.sort("count", descending=True, maintain_order=True)
    return column.cast(pl.Enum(counts["level"]))


def round_step(column: Floats) -> float:
    """1 for a flag; otherwise the number like 1, 2, 5 or 10 that is nearest one SD."""
    spread = column.std()
    if len(np.unique(column)) <= 2:
        return 1.0
    steps = 10 ** np.floor(np.log10(spread)) * np.array([1, 2, 5, 10])
    return float(steps[np.abs(np.log(steps / spread)).argmin()])
