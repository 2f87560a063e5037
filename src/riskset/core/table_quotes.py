"""Finds a stray quote, which makes one cell of all the rows up to the next quote.

Such a file is valid CSV, so no parser objects. It differs from a note of several lines only in
that the cell's lines look like rows of the table.
"""

import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from riskset.core.cells import MISSING
from riskset.core.table_layout import split

_BLOCK, _OVERLAP = 1_000_000, 10_000
_MANY_CELLS = 20  # More would only make the pattern slower.
_ENOUGH_NOTES = 1_000


def may_hide_rows(file: IO[bytes], separator: str, width: int) -> bool:
    """A quick look through UTF-8 text, which may mistake a closing quote for an opening one."""
    mark = f"[{separator}]"
    opening = rf'(?mR)^(.*{mark})? *"([^"\r\n]|"")*[\r\n]\s*'
    record = rf'{opening}(.*?{mark}){{{min(width - 1, _MANY_CELLS)}}}([^"]|"")*.*'
    unfinished = b""
    while block := file.read(_BLOCK) + file.readline(_BLOCK):
        if (is_open := _has_open_quote(block)) or unfinished:
            text = pl.Series([(unfinished + block).decode(errors="replace")])
            for found in text.str.extract_all(record).item():
                if _hides_rows(next(split(io.StringIO(found, None), separator)), separator, width):
                    return True
        unfinished = block[block.rfind(b"\n", 0, -_OVERLAP) + 1 :] if is_open else b""
    return False


def first_stray(rows: Iterable[Sequence[str]], separator: str, width: int) -> int | None:
    """The number of the first row that hides others, unless most cells of several lines are notes.

    Among many notes some look like rows by chance, and a program that quotes notes leaves no stray.
    """
    long = ((number, row) for number, row in enumerate(rows, 1) if "\n" in "".join(row))
    hiding = {n: _hides_rows(row, separator, width) for n, row in islice(long, _ENOUGH_NOTES)}
    strays = [number for number in hiding if hiding[number]]
    return strays[0] if strays and len(strays) * 2 >= len(hiding) else None


def _has_open_quote(block: bytes) -> bool:
    """Whether some line has an odd number of quotes. Most files need no closer look."""
    if b'"' not in block:
        return False
    text = np.frombuffer(block, np.uint8)
    starts = np.flatnonzero(text == ord("\n" if b"\n" in block else "\r"))
    return bool(np.bitwise_xor.reduceat((text == ord('"')).view(np.uint8), np.r_[0, starts]).any())


def _hides_rows(row: Sequence[str], separator: str, width: int) -> bool:
    """Whether a cell's lines, with the cells around it, are mostly rows like the first."""
    for position, cell in enumerate(row):
        if "\n" in cell and separator in cell:
            lines = [line.split(separator) for line in cell.split("\n")]
            lines[-1] += row[position + 1 :]
            first = [*row[:position], *lines[0]]
            rest = [line for line in lines[1:] if any(map(str.strip, line))]
            full = [line for line in rest if len(line) == width == len(first)]
            # Prose has a comma or two in a line by chance, but seldom a tab, or as many in each.
            telling = separator in "\t|" or len(full) > 2
            if sum(_alike(first, line, position, telling) for line in full) * 2 > len(rest):
                return True
    return False


def _alike(first: Sequence[str], line: Sequence[str], quoted: int, default: bool) -> bool:
    """Whether the line mostly has numbers, dates and codes where the first has them."""
    agree = [
        _is_figure(other)
        for position, (cell, other) in enumerate(zip(first, line, strict=True))
        if position != quoted and _is_figure(cell) and other.strip().lower() not in MISSING
    ]
    return sum(agree) * 2 > len(agree) if agree else default


def _is_figure(cell: str) -> bool:
    return re.fullmatch(r"\S*\d\S*( \d\S*( [AP]M)?)?", cell.strip()) is not None
