"""Which spellings of a category are one level."""

import re
from collections.abc import Collection

import polars as pl

_ANSWERS = {"yes", "no", "true", "false"}
_SHORT = {"y", "n", "t", "f", "m", "i", "ii", "iv", "v"}  # Answers, sexes and stages.
_GENOTYPE = re.compile(r"\b(([a-hj-z])/?\2)+\b")
_BETWEEN_WORDS = re.compile(r"[\s/,()'’_-]+")


def parse_labels(cells: pl.Series) -> pl.Series:
    """One spelling for labels that look alike, lest an accent or a space make two categories."""
    distinct = cells.drop_nulls().unique()
    spelled = distinct.str.normalize("NFC").str.replace_all("[\u00a0\u202f]", " ")
    return cells if spelled.equals(distinct) else cells.replace(distinct, spelled)


def one_case(cells: pl.Series) -> pl.Series:
    """One of its own spellings for each word that comes in several cases. Codes keep theirs."""
    counts = cells.drop_nulls().alias("label").value_counts()
    label, word = pl.col("label"), pl.col("word")
    counts = counts.with_columns(
        word=label.str.to_lowercase(), capital=label.str.contains(r"^\p{Lu}")
    )
    varied = counts.filter(word.is_duplicated()).group_by("word").agg(label)
    if varied.is_empty():
        return cells
    short = _SHORT & set(counts["word"])
    words = [key for key, forms in varied.iter_rows() if _is_word(key, forms, short)]
    # Levels are sorted, and 'Yes' would come before 'no': so all begin alike where they can.
    styles = counts.group_by("capital").agg(word.n_unique(), pl.col("count").sum())
    capital = styles.sort("word", "count", "capital")["capital"][-1]
    ranked = counts.filter(word.is_in(words)).sort(pl.col("capital") == capital, "count", label)
    return cells.replace(ranked["label"], ranked.select(label.last().over(word)).to_series())


def _is_word(key: str, forms: Collection[str], short: Collection[str]) -> bool:
    """Whether case can mean nothing, as it does in Aa and aa, mg and Mg, or DCe and dce."""
    if key in _ANSWERS or (key in short and len(short) > 1):
        return True
    parts = [part for form in forms for part in _BETWEEN_WORDS.split(form)]
    return (
        any(len(part) > 2 and part.isalpha() for part in parts)
        and all(part in (part.lower(), part.upper(), part.capitalize()) for part in parts)
        and not _GENOTYPE.search(key)
    )
