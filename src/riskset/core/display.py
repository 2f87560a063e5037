"""How result objects print and plot."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PALETTE = ("#0b6e99", "#d1612b", "#2e8b6b", "#8a5aa8", "#b8860b", "#c2457a", "#5b6770")


class Printable(ABC):
    """A result that shows as a heading over a table, in a terminal and in a notebook.

    A dataclass must pass `repr=False` to keep this.
    """

    @abstractmethod
    def _display(self) -> tuple[str, pl.DataFrame | None]:
        """The heading, of one or more lines, and the table."""

    def __repr__(self) -> str:
        heading, table = self._display()
        if table is None:
            return heading
        with _table_style():
            return f"{heading}\n{_rounded(table)}"

    def _repr_html_(self) -> str:
        heading, table = self._display()
        title = f"<p>{html.escape(heading).replace(chr(10), '<br>')}</p>"
        with _table_style():
            return title if table is None else title + _rounded(table)._repr_html_()


def _table_style() -> pl.Config:
    return pl.Config(
        tbl_formatting="NOTHING",
        tbl_hide_dataframe_shape=True,
        tbl_hide_column_data_types=True,
        tbl_cell_numeric_alignment="RIGHT",
        tbl_cols=-1,
        tbl_rows=40,
        tbl_width_chars=160,
        fmt_str_lengths=60,
    )


def _rounded(table: pl.DataFrame) -> pl.DataFrame:
    numbers = pl.selectors.float()
    return table.with_columns(
        pl.when(numbers.abs() < 1000).then(numbers.round_sig_figs(4)).otherwise(numbers.round(1))
    )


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
