"""Code embeddings trained elsewhere, matched to a vocabulary by code string."""

from pathlib import Path

import numpy as np
import polars as pl

from riskset.core.arrays import Ints, as_floats, rows
from riskset.core.errors import InputError, listing
from riskset.core.frames import Frame, as_frame, require_columns
from riskset.models.lstm.inputs import Singles
from riskset.models.lstm.vocabulary import UNKNOWN, Vocabulary


def read_embeddings(path: str | Path, prefix: str = "") -> pl.DataFrame:
    """Read word2vec's text format: a line of sizes, then a code and its numbers on each line.

    `prefix`, such as "ICD10CM/", is put before each code to match the sequences' own.
    """
    try:
        with Path(path).open(encoding="utf-8") as file:
            sizes = tuple(map(int, file.readline().split()))
        table = pl.read_csv(
            Path(path),
            separator=" ",
            has_header=False,
            skip_rows=1,
            infer_schema=False,
            quote_char=None,
            glob=False,
        )
        code, *numbers = (column for column in table if column.count())  # Lines may end in a space.
        vectors = {f"x{j}": column.cast(pl.Float64) for j, column in enumerate(numbers)}
    except (OSError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"Could not read {path} as word2vec text: {str(error).splitlines()[0]}"
        ) from error
    if sizes != (len(code), len(vectors)):
        raise InputError(
            f"{path} is not whole word2vec text: its first line should be "
            f"'{len(code)} {len(vectors)}', for the codes and numbers that follow."
        )
    return pl.DataFrame({"code": prefix + code, **vectors})


def align(embeddings: Frame, vocabulary: Vocabulary, size: int) -> tuple[Ints, Singles]:
    """The tokens that have a pretrained vector, and their vectors."""
    table = as_frame(embeddings, "embeddings")
    require_columns(table.columns, ["code"], "embeddings")
    codes, numbers = table["code"].cast(pl.String), table.drop("code")
    if numbers.width != size:
        raise InputError(
            f"embeddings has {numbers.width} numbers for each code, but embedding_size is {size}. "
            f"Set embedding_size={numbers.width}."
        )
    if (repeated := codes.is_duplicated().to_numpy()).any():
        raise InputError(f"embeddings repeats a code in {rows(repeated)}. Keep one row for each.")
    tokens = vocabulary.lookup(codes)
    found = tokens != UNKNOWN
    if not found.any():
        raise InputError(
            f"No code in embeddings ({listing(codes.head(3))}) is in the training vocabulary "
            f"({listing(vocabulary.codes[:3])}). Write the codes the same way, with their system."
        )
    vectors = [as_floats(column, f"Column {column.name!r} of embeddings") for column in numbers]
    return tokens[found].astype(np.int64), np.column_stack(vectors)[found].astype(np.float32)
