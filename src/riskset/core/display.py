"""How result objects print and plot."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PALETTE = ("#0b6e99", "#d1612b", "#2e8b6b", "#8a5aa8", "#b8860b", "#c2457a", "#5b6770")
SMALLEST_P = 1e-300
"""Soon below this, a p-value underflows to 0."""


class Printable(ABC):
    """A result that shows as a heading over a table, in a terminal and in a notebook.

    A dataclass must pass `repr=False` to keep this.
    """

    _max_rows = 40

    @abstractmethod
    def _display(self) -> tuple[str, pl.DataFrame | None]:
        """The heading, of one or more lines, and the table."""

    def __repr__(self) -> str:
        heading, table = self._display()
        if table is None:
            return heading
        columns = [_padded(cells, numeric) for cells, numeric in self._cells(table)]
        lines = ("  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True))
        return "\n".join([heading, *lines])

    def _repr_html_(self) -> str:
        heading, table = self._display()
        markup = f"<p>{html.escape(heading).replace(chr(10), '<br>')}</p>"
        if table is None:
            return markup
        for k, row in enumerate(zip(*(cells for cells, _ in self._cells(table)), strict=True)):
            tag = "td" if k else "th"
            cells = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            markup += f"{'' if k else '<table>'}<tr>{cells}</tr>"
        return f"{markup}</table>"

    def _cells(self, table: pl.DataFrame) -> Iterator[tuple[list[str], bool]]:
        """Each column as text under its name, and whether it holds numbers."""
        for column in table:
            show = _p_cell if column.name == "p" else _cell
            cells = [column.name, *map(show, column.head(self._max_rows))]
            if len(table) > self._max_rows:
                first = column.name == table.columns[0]
                cells.append(f"({len(table) - self._max_rows:,} more)" if first else "")
            yield cells, column.dtype.is_numeric()


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    return text if len(text) <= 72 else f"{text[:69]}..."


def _p_cell(value: object) -> str:
    return f"<{SMALLEST_P}" if isinstance(value, float) and value < SMALLEST_P else _cell(value)


def _padded(cells: list[str], numeric: bool) -> list[str]:
    width = max(map(len, cells))
    return [cell.rjust(width) if numeric else cell.ljust(width) for cell in cells]


def axes(ax: Axes | None) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    ax = pyplot.subplots(figsize=(7, 4.2), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_prop_cycle(color=PALETTE)
    return ax


def plain(text: object) -> str:
    """A label that Matplotlib draws as written: not as mathematics, nor hidden from a legend."""
    label = str(text).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label
