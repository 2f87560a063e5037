"""The date on which records end, and whether it can be believed.

Everyone who is not known to have died is followed to the data cut. A cut that is too late adds
time in which no event could have been recorded, and so understates risk.
"""

from dataclasses import dataclass
from datetime import date

import ibis
import numpy as np

from riskset.core.arrays import Bools, Ints
from riskset.core.errors import InputError, listing, plural, warn
from riskset.records.running import querying

# A stretch at the end is silent if it is longer than this, and has that many times fewer records
# than the same length of time before it. So a small table can never show one.
_SILENT_DAYS = 90
_SILENT_RATIO = 1000

_REMEDY = (
    "Correct the dates, or give the true data cut as end in [follow_up]. If each patient's dates "
    "are shifted, set shifted_dates = true in [records]."
)


@dataclass(frozen=True)
class Calendar:
    """The `days` that have records, in order, and the running total of `records` before each."""

    days: Ints
    records: Ints

    @classmethod
    @querying()
    def of(cls, dated: ibis.Table) -> "Calendar":
        """From a table with a `date` in every row."""
        found = dated.group_by("date").agg(n=dated.count()).to_pyarrow().sort_by("date")
        days = found["date"].cast("int32").to_numpy().astype(np.int64)
        return cls(days, np.concatenate([[0], np.cumsum(found["n"].to_numpy())]))

    def cut(self) -> date | None:
        """The last day, unless it hangs on records that are plainly misdated."""
        if not len(self.days):
            return None
        days, last, today = self.days, self.days[-1], _day(date.today())
        if last > today:
            raise InputError(
                f"The data cut cannot lie in the future, but {self._after(today)}. {_REMEDY}"
            )
        if len(ends := days[self._is_silent(days, last)]):
            before = self._count(ends - _SILENT_DAYS, ends)
            rest = ends[np.argmax(before / (1 + self._count(ends, ends + _SILENT_DAYS)))]
            doubt = (
                f"The records all but end on {_date(rest)}, yet {self._after(rest)}. If those are "
                f"strays, they add {plural(last - rest, 'day')} without events to everyone's "
                f"follow-up. {_REMEDY}"
            )
            # Closer together, they may be the outcomes of an extract that is dense at baseline.
            if last - rest > _SILENT_DAYS * np.sum(days > rest):
                raise InputError(doubt)
            warn(doubt)
        return date.fromisoformat(_date(last))

    def silent_before(self, end: date) -> str | None:
        """The last date with a record, if `end` is still to come or follows an unlikely silence."""
        last = self.days[self.days <= _day(end)][-1:]
        to_come = _day(end) > self.days.max(initial=_day(date.today()))
        return _date(last[0]) if (to_come | self._is_silent(last, _day(end))).any() else None

    def _is_silent(self, starts: Ints, end: int) -> Bools:
        """Whether each stretch (start, end] is silent."""
        lengths, inside = end - starts, np.maximum(self._count(starts, end), 1)
        before = self._count(starts - lengths, starts)
        return (lengths > _SILENT_DAYS) & (before >= _SILENT_RATIO * inside)

    def _count(self, start: Ints | int, end: Ints | int) -> Ints:
        """The records in (start, end]."""
        first, last = (np.searchsorted(self.days, day, "right") for day in (start, end))
        return np.asarray(self.records[last] - self.records[first])

    def _after(self, day: int) -> str:
        count = int(self._count(day, self.days[-1]))
        dates = map(_date, self.days[self.days > day][::-1])
        return f"{plural(count, 'record')} {'is' if count == 1 else 'are'} dated {listing(dates)}"


def _day(when: date) -> int:
    return int(np.datetime64(when, "D").astype(np.int64))


def _date(day: int) -> str:
    """As text, since a placeholder may lie beyond the year 9999."""
    return str(np.datetime64(int(day), "D"))
