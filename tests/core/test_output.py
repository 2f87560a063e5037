import errno
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import riskset as rs
from riskset.core.display import Printable
from riskset.core.export import write_table
from riskset.core.files import replacing
from riskset.core.settings import describe_duration, parse_duration


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left"), rs.InputError),
        (KeyboardInterrupt, KeyboardInterrupt),
    ],
)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, fault, raised):
    target = tmp_path / "table.csv"
    target.write_text("earlier")

    def write():
        with replacing(target) as draft:
            draft.write_text("half")
            raise fault

    with pytest.raises(raised):
        write()
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "earlier"


def test_text_in_a_csv_file_is_never_a_formula(tmp_path):
    ids = ["=1+1", "@SUM(A1)", "-2+3", "-17", "007"]
    write_table(pl.DataFrame({"id": ids}), tmp_path / "ids.csv")
    assert (tmp_path / "ids.csv").read_text().split() == [
        "id",
        "'=1+1",
        "'@SUM(A1)",
        "'-2+3",
        "-17",
        "007",
    ]


def test_a_result_prints_as_an_aligned_table_and_escapes_markup():
    @dataclass(repr=False)
    class Example(Printable):
        def _display(self):
            return "Heading", pl.DataFrame({"term": ["<b>", "age"], "ratio": [1.23456, None]})

    assert repr(Example()).splitlines() == [
        "Heading",
        "  term  ratio",
        "  <b>   1.235",
        "  age       -",
    ]
    assert "<td>&lt;b&gt;</td>" in Example()._repr_html_()


def test_a_p_value_that_underflows_does_not_print_as_zero():
    time = np.arange(1.0, 4001)
    y, early = rs.outcome(time, np.ones(4000)), time <= 2000
    assert "df, p < 1e-300" in repr(rs.logrank(y, early))
    score = time + np.random.default_rng(0).normal(0, 600, 4000)
    model = rs.Cox().fit({"score": score}, y)
    assert "<td>&lt;1e-300</td>" in model.describe()._repr_html_()


@pytest.mark.parametrize(
    ("text", "days", "words"),
    [("180d", 180, "180 days"), ("5y", 1826.25, "5 years"), ("6 Months", 182.625, "6 months")],
)
def test_durations(text, days, words):
    assert parse_duration(text) == days
    assert describe_duration(days) == words


def test_a_duration_needs_a_unit():
    with pytest.raises(rs.InputError, match="a number and a unit"):
        parse_duration(5)
