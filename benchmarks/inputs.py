"""The tables that several races share."""

import polars as pl

import riskset as rs


def wide(seed=0, scale=1.0, labs=None, codes=None, fill=False):
    """The wide cohort, or its leading labs and codes; `fill` puts medians in the gaps."""
    table = rs.simulate.wide_cohort(round(82_000 * scale), seed=seed)
    if labs is not None:
        leading = [f"lab_{j:03d}" for j in range(labs)] + [f"code_{j:03d}" for j in range(codes)]
        table = table.select("age", "sex", "smoking", *leading, "time", "event", "true_risk")
    measured = pl.col("^lab_.*$")
    return table.with_columns(measured.fill_null(measured.median())) if fill else table


def numeric(table):
    """The same table with `smoking` as two flags, for peers that take only numbers."""
    flags = {level: (pl.col("smoking") == level).cast(pl.Int8) for level in ("former", "current")}
    return table.with_columns(**flags).drop("smoking")


def split(table):
    """Training and test rows: every third row is held out."""
    held_out = pl.int_range(pl.len()) % 3 == 0
    return table.filter(~held_out), table.filter(held_out)


def predictors(table):
    return table.drop("time", "event", "true_risk", strict=False)
