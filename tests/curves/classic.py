"""Tables for tests: the classic ones as R prepared them, and small awkward ones."""

import re
from types import SimpleNamespace

import numpy as np
import polars as pl

import riskset as rs


def entries(expected, kind):
    found = {name: entry for name, entry in expected.items() if entry["kind"] == kind}
    assert found
    return found.items()


def _expression(r_code):
    sql = re.sub(r"(?<=[a-z])\.(?=[a-z])", "_", r_code)
    sql = re.sub(r"!is_na\((\w+)\)", r"\1 IS NOT NULL", sql)
    for r, replacement in {
        "&": "AND",
        "%%": "%",
        "ifelse": "IF",
        "log(": "LN(",
        "/ 2": "* 0.5",
    }.items():
        sql = sql.replace(r, replacement)
    return pl.sql_expr(sql)


def table_of(test_data, entry):
    table = pl.read_csv(test_data / "classic" / entry["file"], infer_schema_length=None)
    table = table.rename(lambda name: name.replace(".", "_"))
    for name, r_code in entry["derive"].items():
        table = table.with_columns(_expression(r_code).alias(name))
    return table if entry["filter"] == "TRUE" else table.filter(_expression(entry["filter"]))


def outcome_of(table, entry):
    arguments = re.match(r"Surv\((.*?)\) ~", entry["formula"])[1].split(", ")
    *start, time, event = (table.select(_expression(part)).to_series() for part in arguments)
    return rs.outcome(time, event, *start)


def strata_of(table, entry):
    found = re.search(r"strata\((\w+)\)", entry["formula"])
    return table[found[1]] if found else None


def awkward(seed, n=60, causes=1, late=False):
    """Unsorted rows with tied times, tied scores and weights, some of them zero."""
    rng = np.random.default_rng(seed)
    entry = rng.integers(0, 5, n) * (rng.random(n) < 0.4) * late
    time = entry + rng.integers(late, 12, n)
    y = rs.outcome(time, rng.integers(0, causes + 1, n), entry if late else None)
    return y, rng.integers(0, 25, n) / 25, rng.choice([0, 0.5, 1, 2.3], n)


def fixed_table():
    """150 rows that R can build too, for answers stored in the tests.

    i <- 1:150
    d <- data.frame(entry = (i %% 4 == 0) * (i %% 7), event = (i * i + i %/% 5) %% 3,
                    g = i %% 7 %% 3, s = i %% 2, w = 0.5 + (i %% 5) / 4)
    d$time <- d$entry + 1 + (i * 37) %% 29
    d$risk <- (40 - d$time + (i * 11) %% 31) / 80
    d$untied <- d$time + i / 1000
    """
    i = np.arange(1, 151)
    entry = (i % 4 == 0) * (i % 7)
    time = entry + 1 + i * 37 % 29
    return SimpleNamespace(
        entry=entry, time=time, event=(i * i + i // 5) % 3, g=i % 7 % 3, s=i % 2,
        w=0.5 + i % 5 / 4, risk=(40 - time + i * 11 % 31) / 80, untied=time + i / 1000,
    )  # fmt: skip


def numeric_se(statistic, weights, step=1e-6):
    """The infinitesimal jackknife, by nudging each row's weight."""
    nudges = step * np.diag(weights)[weights > 0]
    slopes = [(statistic(weights + h) - statistic(weights - h)) / (2 * step) for h in nudges]
    return np.linalg.norm(slopes, axis=0)
