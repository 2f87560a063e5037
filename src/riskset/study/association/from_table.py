"""Reading a ready table for a corrected association."""

from collections.abc import Mapping, Sequence

import polars as pl

from riskset.core.cells import without_missing
from riskset.core.errors import InputError, listing
from riskset.core.table_files import TableFile
from riskset.core.tables import file_rows, find_column, read_table, refuse_padded_numbers, yes_no


def read_patients(
    file: TableFile,
    outcome: str,
    predictors: Sequence[str],
    roles: Mapping[str, str | None],
    categories: Sequence[str],
    positive: str | None,
    gaps: str,
) -> pl.DataFrame:
    """The columns that the fit uses. Names are as the file spells them, except `categories`."""
    path, options = file.path, file.options
    flags = [outcome, *filter(None, [roles["reviewed"]])]
    data = read_table(
        file,
        columns=[outcome, *predictors, *filter(None, roles.values())],
        text=flags,
        categories=categories,
        numbers=list(filter(None, [roles["sampling_probability"], roles["periods"]])),
    )
    for name in (find_column(data.columns, name, str(path)) for name in categories):
        # Read as text, to allow a stage 4a; but 2 still comes before 10.
        value = pl.col(name).cast(pl.Float64, strict=False)
        levels = data.select(name).drop_nulls().unique().sort(value, name, nulls_last=True)
        data = data.cast({name: pl.Enum(levels[name])})
    refuse_padded_numbers((data[name] for name in predictors), path, options)
    for name in predictors:
        if gaps == "error" and data[name].has_nulls():
            raise InputError(
                f"Column {name!r} is empty in {file_rows(path, data[name].is_null(), options)}. "
                "Fill it in, or allow that with --gaps indicator."
            )
    return data.with_columns(_answers(file, [data[name] for name in flags], positive))


def _answers(file: TableFile, flags: Sequence[pl.Series], positive: str | None) -> list[pl.Series]:
    """The outcome, and any reviews, as true or false. Reviews may be coded as the outcome is."""
    words = [_plain(without_missing(own, file.options.missing)) for own in flags]
    values = words[0].drop_nulls().unique().sort().to_list()
    where = f"Column {flags[0].name!r} of {file.path} holds {listing(values)}"
    if positive is None:
        if len(values) == 2:
            try:
                yes_no(words[0])
            except InputError:
                raise InputError(f"{where}. Say which means yes, with --positive.") from None
        return [yes_no(own, file.path, file.options) for own in flags]
    yes = _plain(pl.Series([positive])).item()
    if len(values) > 2 or yes not in values:
        raise InputError(f"{where}, but needs two values, of which --positive is one.")
    return [
        plain == yes if plain.is_in(values).all() else yes_no(own, file.path, file.options)
        for own, plain in zip(flags, words, strict=True)
    ]


def _plain(column: pl.Series) -> pl.Series:
    """One spelling for 2, 02 and 2.0, and for a word in any case."""
    return column.str.to_lowercase().str.replace(r"^0*(\d+)([.,]0+)?$", "$1")
