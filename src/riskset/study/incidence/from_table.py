"""Corrected incidence from a ready table."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import polars as pl

from riskset.core.errors import InputError, listing
from riskset.core.tables import TableOptions, find_column, read_table, yes_no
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
) -> CorrectedIncidence:
    """Read the named columns of a file, in which labels and the screen may be yes and no."""
    at = pl.Series(times, dtype=pl.String).cast(pl.Float64, strict=False)
    if at.has_nulls():
        raise InputError(f"--times takes numbers, such as 1,2,5, not {listing(times)}.")
    wanted = dict.fromkeys([*roles.columns, *([by] if by else [])])
    found = read_table(path, columns=wanted, options=options)
    table = pl.DataFrame({name: found[find_column(found.columns, name)] for name in wanted})
    table = table.with_columns(
        yes_no(table[name], path, options) for name in (roles.label, roles.screen) if name
    )
    with noting_cautions() as cautions:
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
