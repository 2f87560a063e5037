"""A table of new patients, read as a model's training table was."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from riskset.core.errors import InputError, listing, plural, suggestion, warn
from riskset.core.patient_rows import ID_NAMES
from riskset.core.table_files import folded
from riskset.core.table_options import TableOptions
from riskset.core.tables import find_column, open_alone, parse_columns
from riskset.core.workbooks import other_sheets
from riskset.models.pipeline import first_reader
from riskset.prepare.table import Variable
from riskset.study.prediction.ready import ReadyTable

# Not T and F: a sex of F is no answer.
_ANSWERS = dict.fromkeys(["yes", "y", "true"], "1") | dict.fromkeys(["no", "n", "false"], "0")


def read_new_rows(
    model: Any, path: Path, options: TableOptions, patient: str | None, others: Iterable[str]
) -> tuple[ReadyTable, pl.DataFrame]:
    """The table's ids and `others` columns, and the model's predictors. The rest is not read."""
    variables, file = _variables(model), open_alone(path, options)
    present = set(map(folded, file.columns))
    if absent := [own.name for own in variables if folded(own.name) not in present]:
        raise InputError(
            f"{path} lacks {plural(len(absent), 'column')} that the model needs: "
            f"{listing(absent, 20)}. {suggestion(absent[0], file.columns)}"
            f"{other_sheets(path, options)}"
        )
    others = [find_column(file.columns, name, str(path)) for name in others]
    ids = [find_column(file.columns, patient, str(path))] if patient else ID_NAMES
    wanted = {folded(name) for name in (*ids, *others, *(own.name for own in variables))}
    labels = trained_levels(model)
    columns = [name for name in file.columns if folded(name) in wanted]
    table = parse_columns(file, columns, ids=[*ids, *labels], numbers=columns)
    ready = ReadyTable(path, table, options)
    if ready.table.is_empty():
        raise InputError(f"{path} has no rows to predict for.")
    X = {own.name: _as_trained(ready.table[ready.name(own.name)], own) for own in variables}
    return ready, pl.DataFrame(X)


def trained_levels(model: Any) -> dict[str, Sequence[str]]:
    """The levels of each category that a model of tables reads."""
    return {own.name: own.levels for own in _variables(model) if own.kind == "category"}


def _variables(model: Any) -> list[Variable]:
    model = first_reader(model)
    if not hasattr(model, "schema_"):
        raise InputError("This model reads visits, so it needs a study file, not a table.")
    variables = {variable.name: variable for variable in model.schema_.variables}
    if strata := getattr(model, "strata_", None):
        for name, levels in zip(strata.columns, strata.levels, strict=True):
            variables[name] = Variable(name, "category", tuple(levels.unique()))
    return list(variables.values())


def _as_trained(column: pl.Series, variable: Variable) -> pl.Series:
    if variable.kind == "category":
        return respelt(column, variable.levels)
    if variable.kind == "flag" and not column.dtype.is_numeric():
        words = _plain(column).replace(_ANSWERS)
        if len(strays := column.filter(~words.is_in(["0", "1"]))):
            raise InputError(
                f"Column {column.name!r} held 0 and 1 in training, but has "
                f"{listing(strays.unique().sort())} in {plural(len(strays), 'row')}. "
                "Write 1 or 0 (or yes or no), or leave the cell empty."
            )
        return words.cast(pl.Int8)
    if variable.kind == "flag" and (others := ((column != 0) & (column != 1)).sum()):
        warn(
            f"Column {column.name!r} was never other than 0 or 1 in training, but is in "
            f"{plural(int(others), 'row')}. If it is coded another way here, the risks are wrong."
        )
    return column


def respelt(column: pl.Series, levels: Sequence[str]) -> pl.Series:
    """Categories as training spelt them, where only one of them can be meant."""
    known, text = pl.Series(levels, dtype=pl.String), column.cast(pl.String)
    keys, wanted = _plain(known), _plain(text)
    if keys.replace(_ANSWERS).is_in(["0", "1"]).all():  # Among 0, 1 and 2, yes need not be 1.
        keys, wanted = keys.replace(_ANSWERS), wanted.replace(_ANSWERS)
    clear = keys.is_unique()
    return wanted.replace_strict(keys.filter(clear), known.filter(clear), default=text)


def _plain(column: pl.Series) -> pl.Series:
    """One spelling for 1 and 1,0, and for a word in any case."""
    text = column.cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return text.str.replace(",", ".").str.strip_suffix(".0")
