"""Corrected incidence from a ready table."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import polars as pl

from riskset.core.errors import InputError, listing
from riskset.core.patient_rows import check_one_row_each
from riskset.core.tables import (
    TableOptions,
    file_rows,
    find_column,
    numbered_as_in,
    open_alone,
    read_table,
    refuse_padded_numbers,
    yes_no,
)
from riskset.incidence import reviewed_incidence
from riskset.incidence.status import Roles
from riskset.study.incidence.findings import CorrectedIncidence, first_code_outcome, noting_cautions


def incidence_from_table(
    path: Path,
    roles: Roles,
    by: str | None,
    times: Sequence[str],
    method: str,
    bootstrap: int | None,
    options: TableOptions,
    patient: str | None = None,
) -> CorrectedIncidence:
    """Read the named columns of a file, in which labels and the screen may be yes and no."""
    at = pl.Series(times, dtype=pl.String).cast(pl.Float64, strict=False)
    if at.has_nulls():
        raise InputError(f"--times takes numbers, such as 1,2,5, not {listing(times)}.")
    wanted = dict.fromkeys([*roles.columns, *([by] if by else [])])
    file = open_alone(path, options)
    numbers = [name for name in roles.columns if name not in roles.baseline]
    found = read_table(file, columns=wanted, numbers=numbers)
    check_one_row_each(file, found.columns, patient)
    table = pl.DataFrame({name: found[find_column(found.columns, name)] for name in wanted})
    table = table.with_columns(
        yes_no(table[name], path, options) for name in (roles.label, roles.screen) if name
    )
    refuse_padded_numbers(table[list(roles.baseline)], path, options)
    if roles.screen and (blank := table[roles.screen].is_null()).any():
        raise InputError(
            f"Column {roles.screen!r} is empty in {file_rows(path, blank, options)}. Write 1 for "
            "anyone who could be a case and 0 for the rest, who must stay in the table."
        )
    with noting_cautions() as cautions, numbered_as_in(file, len(table)):
        curve = reviewed_incidence(
            table,
            **asdict(roles),
            by=by,
            times=at if len(at) else None,
            method=method,
            bootstrap=bootstrap,
        )
    assert roles.label is not None
    follow_up, label = table[roles.follow_up], table[roles.label]
    codes = table[list(roles.code_times)]
    return CorrectedIncidence(
        curve=curve,
        case_follow_up=follow_up.filter(label).to_numpy(),
        coded=first_code_outcome(follow_up, codes) if roles.code_times else None,
        screen_negatives=(label.filter(~table[roles.screen]).count(), 0) if roles.screen else None,
        cautions=cautions,
        chosen_times=bool(times),
    )
