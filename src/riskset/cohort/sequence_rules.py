"""The `[sequences]` section of a study file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from riskset.cohort.codesets import CodeSet, Text
from riskset.cohort.rules import Length
from riskset.core.errors import InputError
from riskset.core.settings import Section


class SequenceRules(Section):
    """`[sequences]`: which records make up a patient's sequence, and how they form visits.

    Attributes
    ----------
    grouping
        "encounter": by visit id, a record without one standing alone. "same_day": by date.
        "time_window": all within `window_hours` (24 by default, inclusive) of a visit's first
        record. "hybrid": by visit id, and otherwise by date.
    lookback
        Only records from this long before the index date onwards. By default all.
    sources
        Only records from these kinds of table, which are then in this order within a visit.
    omit
        Records to leave out.
    """

    grouping: Literal["hybrid", "encounter", "same_day", "time_window"] = "hybrid"
    window_hours: Annotated[float, Field(ge=0, le=24 * 366)] | None = None
    lookback: Length | None = None
    sources: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    omit: CodeSet | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.window_hours is not None and self.grouping != "time_window":
            raise InputError('window_hours applies only with grouping = "time_window".')
        return self
