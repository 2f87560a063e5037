"""Predictions on altered histories: as they stood at each visit, or less one code or visit."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints, Vector
from riskset.core.progress import step
from riskset.core.sequences import VisitSequences, gather, offsets_of, owners_of, ranks_of

Risk: TypeAlias = Callable[[VisitSequences], Floats]

_RECORDS_AT_ONCE = 1_000_000


def risk_by_visit(X: VisitSequences, risk: Risk) -> pl.DataFrame:
    """The forecast from day 0 and from each day on which something was recorded."""
    moments = pl.DataFrame(
        {
            "row": np.append(owners_of(X.record_offsets), np.arange(len(X))),
            "day": np.append(X.days, np.zeros(len(X))),
        }
    )
    moments = moments.unique().sort("row", "day")
    row, day = moments["row"].to_numpy(), moments["day"].to_numpy()
    risks = _risks(X, row, risk, lambda copies, part: copies.at(day[part]))
    return pl.DataFrame(
        {"patient_id": X.patients["patient_id"].gather(row), "day": day, "risk": risks}
    )


def attribute(X: VisitSequences, risk: Risk, by: str) -> pl.DataFrame:
    """How far each patient's risk falls when one code, or one visit, leaves their history."""
    X = X.history()
    unit = X.codes if by == "code" else owners_of(X.visit_offsets)
    pairs = pl.DataFrame({"row": owners_of(X.record_offsets), "unit": unit})
    row, removed = pairs.unique().sort("row", "unit").to_numpy().T

    def without(copies: VisitSequences, part: Ints) -> VisitSequences:
        records, offsets = gather(X.record_offsets, row[part])
        return copies.filter(unit[records] != np.repeat(removed[part], np.diff(offsets)))

    labels: dict[str, Vector]
    if by == "code":
        labels = {"code": X.code_names.gather(removed)}
    else:
        labels = {"visit_id": ranks_of(X.patient_offsets), "day": X.visit_days}
    return pl.DataFrame(
        {
            "patient_id": X.patients["patient_id"].gather(row),
            **labels,
            "contribution": risk(X)[row] - _risks(X, row, risk, without),
        }
    )


def _risks(
    X: VisitSequences,
    row: Ints,
    risk: Risk,
    alter: Callable[[VisitSequences, Ints], VisitSequences],
) -> Floats:
    """The risk of an altered copy of each given row, holding few copies at a time."""
    chunk = offsets_of(1 + np.diff(X.record_offsets)[row])[:-1] // _RECORDS_AT_ONCE
    parts = np.split(np.arange(len(row)), np.flatnonzero(np.diff(chunk)) + 1)
    risks = np.empty(len(row))
    with step("Predicting from altered histories", len(parts)) as advance:
        for part in parts:
            risks[part] = risk(alter(X[row[part]], part))
            advance()
    return risks
