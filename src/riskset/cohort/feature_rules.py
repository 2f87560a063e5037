"""What `[features]` asks for, and the description of a column that it leads to."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from riskset.cohort.codesets import CodeSet, Text
from riskset.cohort.rules import History, Length, describe_lookback
from riskset.core.errors import InputError, listing
from riskset.core.settings import Section


def _as_windows(windows: Any) -> Any:
    windows = windows if isinstance(windows, list | tuple) else [windows]
    return [None if window == "all" else window for window in windows]


class NamedFeature(History):
    """A code set as a column: a 0/1 `flag`, its `latest` value, or a `count` of days."""

    take: Literal["flag", "latest", "count"] = "flag"

    def describe(self) -> str:
        what = {"flag": "any record", "latest": "the latest value", "count": "days with a record"}
        return f"{what[self.take]} of {super().describe()}"


class FeatureRules(Section):
    """`[features]`: what is known about each patient on the index date.

    Attributes
    ----------
    static
        Columns of the patients table, beside age. By default all but dates, identifiers and
        those that plainly describe death or the time after the index date.
    named
        Features that the user defines.
    per_source
        How many of each source's least missing codes to take in each window, or "all".
    min_patients
        How many patients must have a code for it to be taken.
    windows
        The look-backs of those codes; "all" (None) is the whole history.
    omit
        Records that never become data-driven features.
    """

    static: tuple[Text, ...] | None = None
    named: dict[Text, NamedFeature] = Field(default_factory=dict)
    per_source: Annotated[int, Field(ge=0)] | Literal["all"] = 100
    min_patients: Annotated[int, Field(ge=1)] = 5
    windows: Annotated[
        tuple[Length | None, ...], BeforeValidator(_as_windows), Field(min_length=1)
    ] = (None,)
    omit: CodeSet | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if taken := self.named.keys() & {"age", "sex", "patient_id", *(self.static or ())}:
            raise InputError(f"{listing(sorted(taken))} is already a column. Choose another name.")
        if patterns := [name for name in self.named if re.fullmatch(r"\*|\^.*\$", name, re.S)]:
            raise InputError(f"Polars reads {listing(patterns)} as a pattern. Choose another name.")
        return self

    def describe(self) -> str:
        """The rules as sentences."""
        static = ["the patients' fixed characteristics"] if self.static is None else self.static
        named = [f"{name} ({feature.describe()})" for name, feature in self.named.items()]
        words = f"The features were {'; '.join(['age', *static, *named])}."
        if not self.per_source:
            return words
        which = "all" if self.per_source == "all" else f"the {self.per_source:,} least missing"
        windows = ", and ".join(map(describe_lookback, self.windows))
        return (
            f"{words} From each kind of record, {which} codes that at least "
            f"{self.min_patients:,} patients had {windows} were added, as flags or latest values."
        )


class FeatureColumn(Section):
    """One column, with all that is needed to build it again from other records.

    Attributes
    ----------
    name, label
        Its name in a frame, and its meaning for a reader.
    kind
        `age`, `static` and `named` columns are the expert set. A `flag` or a latest `value`
        is data-driven, and comes from one `source`, `system` and `code` within `lookback`.
    """

    name: str
    label: str
    kind: Literal["age", "static", "named", "flag", "value"]
    source: str | None = None
    system: str | None = None
    code: str | None = None
    lookback: Length | None = None

    @property
    def expert(self) -> bool:
        """Whether the column was asked for, rather than chosen from the data."""
        return self.kind not in ("flag", "value")
