"""A user's table as checked arrays, with the design standardised."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from riskset.association.discrete import MAX_PERIODS
from riskset.core.arrays import Bools, Floats, Ints, as_groups, rows
from riskset.core.errors import InputError, listing
from riskset.core.frames import Frame, as_frame
from riskset.core.roles import as_names, check_names, read_flags, read_numbers
from riskset.prepare.design import MAX_DENSE_CELLS, Design, Term
from riskset.prepare.table import Table

MAX_TERMS = 500
MAX_GROUPS = 20
_COLLINEAR = 1e-10


@dataclass(frozen=True)
class Terms:
    """The coefficients' names, and how the ones that are fitted relate to the ones reported.

    A measurement is centred, and scaled to a spread of 1. A flag is left as it is.

    Attributes
    ----------
    intercepts
        How many of the first names are intercepts.
    to_reported
        This matrix times the fitted coefficients gives those of the user's own columns.
    inflation
        The square root of each variance inflation factor. Correlated columns can have large
        coefficients and errors for no other reason.
    """

    names: list[str]
    intercepts: int
    to_reported: Floats
    inflation: Floats


@dataclass(frozen=True)
class Sample:
    """Every patient's row.

    Attributes
    ----------
    columns
        The standardised design, transposed, with 1s first.
    groups, labels
        Each row's accuracy group as a position in `labels`, which is `[None]` without groups.
    truth
        The reviewed status; NaN where the chart was not reviewed.
    periods
        In discrete time, the period in which follow-up ended.
    """

    terms: Terms
    columns: Floats
    flagged: Bools
    groups: Ints
    labels: list[Any]
    truth: Floats | None
    sampling_probability: Floats | None
    periods: Ints | None


def read_sample(
    data: Frame,
    outcome: str,
    predictors: Sequence[str] | str,
    *,
    categories: Collection[str] = (),
    missing: str = "error",
    by: str | None = None,
    reviewed: str | None = None,
    sampling_probability: str | None = None,
    periods: str | None = None,
) -> Sample:
    """Check the columns in their roles, and build the design."""
    names = as_names(predictors)
    results = [name for name in (outcome, reviewed, periods) if name is not None]
    check_names(*names, *results)
    check_names(by, sampling_probability)
    if by in results:
        raise InputError(f"Accuracy cannot differ by {by!r}, which is part of the outcome.")
    others = [name for name in (by, sampling_probability) if name is not None]
    frame = as_frame(data, "data", [*results, *names, *others])
    flagged = read_flags(frame[outcome]) == 1
    if flagged.all() or not flagged.any():
        raise InputError(
            f"Column {outcome!r} must hold both flagged (1) and unflagged (0) patients, but "
            f"{flagged.sum():,} of its {len(flagged):,} rows are flagged."
        )
    truth = None if reviewed is None else _reviews(frame[reviewed])
    last = None if periods is None else _periods(frame[periods])
    intercepts = (
        ["intercept"] if last is None else [f"intercept[period {k + 1}]" for k in range(last.max())]
    )
    table = Table.learn(frame.select(pl.selectors.by_name(names)), as_names(categories))
    design = _one_flag_per_gap(Design.learn(table, missing), table)
    terms, columns = _standardise(table, design, len(frame), intercepts)
    chances = None
    if sampling_probability is not None and truth is not None:
        chances = _chances(frame[sampling_probability], truth)
    return Sample(terms, columns, flagged, *_groups(frame, by), truth, chances, last)


def _reviews(column: pl.Series) -> Floats:
    if not column.count():
        raise InputError(
            f"Column {column.name!r} is empty: no chart has been reviewed. Give priors instead."
        )
    return read_flags(column, allow_missing=True)


def _chances(column: pl.Series, truth: Floats) -> Floats:
    name, values = f"Column {column.name!r}", read_numbers(column, allow_missing=True)
    if (odd := ~np.isnan(truth) & ~((values > 0) & (values <= 1))).any():
        raise InputError(
            f"{name} must be above 0 and at most 1 for every reviewed chart, but is not in "
            f"{rows(odd)}. Give the chance that each had of being drawn."
        )
    return values


def _periods(column: pl.Series) -> Ints:
    name, values = f"Column {column.name!r}", read_numbers(column)
    if (odd := (values != np.round(values)) | (values < 1) | (values > MAX_PERIODS)).any():
        raise InputError(
            f"{name} must count periods from 1 to at most {MAX_PERIODS}, but does not in "
            f"{rows(odd)}. Cut follow-up into fewer, longer periods."
        )
    return values.astype(np.int64)


def _groups(frame: pl.DataFrame, by: str | None) -> tuple[Ints, list[Any]]:
    if by is None:
        return np.zeros(len(frame), np.int8), [None]
    groups, labels = as_groups(frame[by], f"Column {by!r}", len(frame))
    if len(labels) > MAX_GROUPS:
        raise InputError(
            f"Column {by!r} makes {len(labels):,} groups, each with an accuracy of its own; "
            f"the limit is {MAX_GROUPS}. Combine some."
        )
    return groups, labels


def _one_flag_per_gap(design: Design, table: Table) -> Design:
    """Measurements that are always missing together share the first one's flag."""
    gaps: dict[bytes, Term] = {}

    def is_new(term: Term) -> bool:
        return gaps.setdefault(np.isnan(table.column(term.variable)).tobytes(), term) is term

    return replace(design, terms=tuple(t for t in design.terms if t.kind != "missing" or is_new(t)))


def _standardise(
    table: Table, design: Design, patients: int, intercepts: list[str]
) -> tuple[Terms, Floats]:
    size, first = len(design.terms), len(intercepts)
    if size > MAX_TERMS or size * patients > MAX_DENSE_CELLS:
        raise InputError(
            f"The model would have {size:,} terms and {patients:,} rows; the limits are "
            f"{MAX_TERMS} terms and {MAX_DENSE_CELLS:,} cells. Use fewer predictors, or "
            "scan_exposures to test many one at a time."
        )
    if clash := set(intercepts) & set(design.names):
        raise InputError(f"A predictor cannot be named {listing(clash)}. Rename or remove it.")
    if alike := [v.name for v in table.variables if v.kind == "category" and len(v.levels) < 2]:
        raise _constant_error(alike)
    columns = np.ones((size + 1, patients))
    to_reported = np.eye(first + size)
    for j, (term, values) in enumerate(zip(design.terms, design.columns(table), strict=True)):
        if values.min() == values.max():
            raise _constant_error([term.name])
        column = columns[j + 1]
        column[:] = values
        if term.kind == "value" and table.variables[term.variable].kind == "number":
            centre, scale = _centre_and_scale(values)
            column -= centre
            column /= scale
            to_reported[first + j, first + j] = 1 / scale
            to_reported[:first, first + j] = -centre / scale
    inflation = np.concatenate([np.ones(first), _inflation(columns, design.names)])
    return Terms([*intercepts, *design.names], first, to_reported, inflation), columns


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    """The mean and SD; or, if a few extreme values make up the SD, their robust counterparts.

    Per such an SD, an ordinary effect would look like a runaway, and the penalty would crush it.
    """
    centre = values.mean()
    distances = np.abs(values - centre)
    sd = np.sqrt(distances @ distances / len(values))
    if distances.mean() > sd / 2:
        return centre, sd
    centre = np.median(values)
    return centre, 1.4826 * np.median(np.abs(values[values != centre] - centre))


def _inflation(columns: Floats, names: list[str]) -> Floats:
    moments = columns @ columns.T / columns.shape[1]
    covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
    spread = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
    if (redundant := np.abs(vectors[:, values < _COLLINEAR]).sum(axis=1) > 1e-4).any():
        raise InputError(
            f"The terms {listing(np.compress(redundant, names))} are collinear: one follows "
            "from the others, so their effects cannot be told apart. Leave one out."
        )
    return np.sqrt(vectors**2 @ (1 / values))


def _constant_error(names: list[str]) -> InputError:
    return InputError(f"Column {listing(names)} is the same in every row. Leave it out.")
