"""The baseline table: what patients were like on the index date, overall and by group."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from riskset.cohort import FeatureColumn
from riskset.core.arrays import Floats, Ints
from riskset.core.display import Printable
from riskset.prepare.table import Table
from riskset.study.common_features import commonest
from riskset.study.data import StudyData, levels_of
from riskset.study.results import Document
from riskset.study.sharing.disclosure import Disclosure, count_unusual

EVERYONE = "All patients"

_DATA_DRIVEN_ROWS = 10
_MOST_LEVELS = 8


@dataclass(frozen=True)
class _Shares:
    """A category, a flag or being missing: patients by level and group."""

    label: str
    levels: dict[int, str | None]  # The rows of `counts` that are shown, and their names.
    counts: Ints

    def pooled(self) -> Self:
        return replace(self, counts=self.counts.sum(axis=1, keepdims=True))

    def rows(self, disclosure: Disclosure) -> list[Document]:
        sizes = self.counts.sum(axis=0)
        safe = disclosure.table(self.counts)
        rows = []
        for k, level in self.levels.items():
            share = self.counts[k] / np.maximum(sizes, 1)
            cells = [
                {"count": count, "share": None if count is None else count / max(size, 1)}
                for count, size in zip(safe[k], [*sizes, sizes.sum()], strict=True)
            ]
            smd = None if None in safe[k] else _largest_difference(share, share * (1 - share))
            rows.append({"variable": self.label, "level": level, "cells": cells, "smd": smd})
        return rows


@dataclass(frozen=True)
class _Means:
    """A measurement's values in each group, with NaN where it is missing."""

    label: str
    values: list[Floats]

    def pooled(self) -> Self:
        return replace(self, values=[np.concatenate(self.values)])

    def rows(self, disclosure: Disclosure) -> list[Document]:
        samples = [own[~np.isnan(own)] for own in (*self.values, np.concatenate(self.values))]
        # A mean gives away how many differ from the usual value, when few do.
        hide = disclosure.is_small(*map(len, samples), *map(count_unusual, samples))
        means, variances = np.array(
            [
                (np.nan, np.nan) if hide or len(own) < 2 else (own.mean(), own.var(ddof=1))
                for own in samples
            ]
        ).T
        # The exact means of the groups and of everyone tell how many values each group has.
        digits = 4 if disclosure.is_small(*(np.isnan(own).sum() for own in self.values)) else 17
        cells = [
            {"mean": float(f"{mean:.{digits}g}"), "sd": float(f"{sd:.{digits}g}")}
            for mean, sd in zip(means, np.sqrt(variances), strict=True)
        ]
        smd = _largest_difference(means[:-1], variances[:-1])
        return [{"variable": self.label, "level": None, "cells": cells, "smd": smd}]


def _largest_difference(means: Floats, variances: Floats) -> float | None:
    """The standardised difference from the reference group that is largest in size."""
    spread = np.sqrt((variances[1:] + variances[0]) / 2)
    known = spread > 0
    differences = (means[1:] - means[0])[known] / spread[known]
    return float(max(differences, key=abs)) if len(differences) else None


@dataclass(frozen=True, repr=False)
class BaselineTable(Printable):
    """Counts and means by exposure group, with standardised differences. See `table`."""

    groups: dict[str, int]
    _entries: list[_Shares | _Means]

    @classmethod
    def of(cls, data: StudyData) -> "BaselineTable":
        columns = list(data.features.expert)
        columns += commonest(data.features, columns, _DATA_DRIVEN_ROWS)
        if data.group is None:
            names, group = [EVERYONE], np.zeros(len(data.cohort), np.int64)
        else:
            names = levels_of(data.group)
            group = data.group.to_physical().to_numpy().astype(np.int64)
        frame = data.features.frame(columns).cast({pl.String: pl.Categorical})
        table = Table.learn(frame)
        entries = [
            entry
            for j, column in enumerate(columns)
            for entry in _describe(column, table, j, group, len(names))
        ]
        sizes = np.bincount(group, minlength=len(names)).tolist()
        return cls(dict(zip(names, sizes, strict=True)), entries)

    @property
    def table(self) -> pl.DataFrame:
        """`variable, level, group, count, share, mean, sd, smd`, with nothing hidden."""
        exact = self.shareable(Disclosure(min_count=1))
        rows = [
            {**row, **cell, "group": group["name"]}
            for row in exact["rows"]
            for group, cell in zip(exact["groups"], row["cells"], strict=True)
        ]
        text = dict.fromkeys(("variable", "level", "group"), pl.String)
        numbers = dict.fromkeys(("share", "mean", "sd", "smd"), pl.Float64)
        return pl.DataFrame(rows, {**text, "count": pl.Int64, **numbers}).fill_nan(None)

    def shareable(self, disclosure: Disclosure) -> Document:
        sizes, entries = list(self.groups.values()), self._entries
        columns = [(EVERYONE, disclosure.count(sum(sizes)))]
        if len(sizes) > 1 and None not in disclosure.parts(sizes):
            columns[:0] = self.groups.items()
        else:  # With a hidden group, any row's count and share would give its size away.
            entries = [] if disclosure.is_small(sum(sizes)) else [e.pooled() for e in entries]
        return {
            "groups": [{"name": name, "patients": size} for name, size in columns],
            "rows": [
                row | {"cells": row["cells"][-len(columns) :]}
                for entry in entries
                for row in entry.rows(disclosure)
            ],
        }

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return "Patients at the index date", self.table


def _describe(
    column: FeatureColumn, table: Table, j: int, group: Ints, n_groups: int
) -> list[_Shares | _Means]:
    variable, values = table.variables[j], table.column(j)
    known = ~np.isnan(values)

    def count(level: Ints, n_levels: int) -> Ints:
        cells = np.bincount(level * n_groups + group, minlength=n_levels * n_groups)
        return cells.reshape(n_levels, n_groups)

    if variable.kind == "number":
        means = _Means(column.label, [values[group == g] for g in range(n_groups)])
        gaps = _Shares(column.label, {1: "missing"}, count((~known).astype(np.int64), 2))
        return [means] if known.all() else [means, gaps]
    n_levels = 2 if variable.kind == "flag" else len(variable.levels)
    counts = count(np.where(known, values, n_levels).astype(np.int64), n_levels + 1)
    levels: dict[int, str | None] = {1: None}
    if variable.kind == "category":
        by_size = np.argsort(-counts[:-1].sum(axis=1), kind="stable")
        common, rare = np.sort(by_size[:_MOST_LEVELS]), by_size[_MOST_LEVELS:]
        counts = np.vstack([counts[common], counts[rare].sum(axis=0), counts[-1]])
        levels = {k: variable.levels[level] for k, level in enumerate(common)}
        if len(rare):
            levels[len(common)] = "all others"
    if not known.all():
        levels[len(counts) - 1] = "missing"
    return [_Shares(column.label, levels, counts)]
