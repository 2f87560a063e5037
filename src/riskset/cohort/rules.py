"""The study file's rules for who is followed, for what, and until when."""

import math
from datetime import date
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from riskset.cohort.codesets import CodeSet, Text
from riskset.core.errors import InputError
from riskset.core.settings import Duration, Section, describe_duration

Until: TypeAlias = Literal["data_end", "observation_end", "last_visit"]

MAX_YEARS = 150

Length: TypeAlias = Annotated[Duration, Field(le=MAX_YEARS * 366)]
Span: TypeAlias = Annotated[Length, Field(ge=1)]
Age: TypeAlias = Annotated[int, Field(ge=0, le=MAX_YEARS)]


def whole_days(duration: float) -> int:
    """A duration as records count it, rounded down: a year is 365 days and four are 1,461."""
    return math.floor(round(duration, 4))


class History(CodeSet):
    """A code set that is looked for on the index date and in the `lookback` before it."""

    lookback: Length | None = None

    def describe(self) -> str:
        return f"{super().describe()} {describe_lookback(self.lookback)}"


def describe_lookback(lookback: float | None) -> str:
    """A window that ends on the index date, in words."""
    if lookback is None:
        return "on or before the index date"
    if lookback < 1:
        return "on the index date"
    return f"on the index date or up to {describe_duration(lookback)} before it"


def _named(default: str) -> BeforeValidator:
    """Let a lone code set stand for a table of named ones."""

    def wrap(given: Any) -> Any:
        is_table = isinstance(given, dict) and not given.keys() & {"codes", "file", "any_of"}
        return given if is_table else {default: given}

    return BeforeValidator(wrap)


class CohortRules(Section):
    """`[cohort]`: each patient's index date, and who is eligible on it."""

    index: CodeSet
    confirm_within: Span | None = None
    delay: Span | None = None
    when_eligible: bool = False
    earliest_index: date | None = None
    latest_index: date | None = None
    min_age: Age | None = None
    max_age: Age | None = None
    washout: Length | None = None
    late_entry: Literal["first_visit"] | None = None
    require: Annotated[dict[Text, History], _named("a required code")] = Field(default_factory=dict)
    exclude: Annotated[dict[Text, History], _named("an exclusion code")] = Field(
        default_factory=dict
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        for low, high in ("min_age", "max_age"), ("earliest_index", "latest_index"):
            least, most = getattr(self, low), getattr(self, high)
            if least is not None and most is not None and least > most:
                raise InputError(f"{low} ({least}) is beyond {high} ({most}): nobody qualifies.")
        return self

    def describe(self) -> str:
        """The rules as sentences."""
        origin = f"the first record of {self.index.describe()}"
        if self.confirm_within:
            origin += f" that followed another by at most {describe_duration(self.confirm_within)}"
        origin = f"{describe_duration(self.delay)} after {origin}" if self.delay else origin
        if self.when_eligible:
            origin += ", or the first later day on which the patient was eligible"
        conditions = [
            self.earliest_index and f"an index date on or after {self.earliest_index}",
            self.latest_index and f"an index date on or before {self.latest_index}",
            self.min_age is not None and f"an age of {self.min_age} or more",
            self.max_age is not None and f"an age of {self.max_age} or less",
            self.washout and f"{describe_duration(self.washout)} of earlier observation",
            *(f"{name} ({codes.describe()})" for name, codes in self.require.items()),
        ]
        return _sentences(
            f"The index date was {'' if self.delay else 'the day of '}{origin}",
            _clause("Patients needed", conditions),
            _clause(
                "Patients were excluded for",
                [f"{name} ({codes.describe()})" for name, codes in self.exclude.items()],
            ),
            self.late_entry and "Patients whose first visit came later entered at that visit",
        )


class OutcomeRules(Section):
    """`[outcome]`: the event of interest and those that compete with it.

    `event` is None for death, which the study file writes as `event = "death"`.
    """

    event: CodeSet | None
    name: Text | None = None
    or_death: bool = False
    competing: Annotated[dict[Text, CodeSet], _named("competing event")] = Field(
        default_factory=dict
    )
    prevalent: Literal["exclude", "keep"] = "exclude"
    lookback: Length | None = None

    @field_validator("event", mode="before")
    @classmethod
    def _read_death(cls, event: Any) -> Any:
        if isinstance(event, str) and event != "death":
            raise InputError(f'event is "death" or a code set, such as {{ codes = [{event!r}] }}.')
        return None if event == "death" else event

    @field_serializer("event", mode="wrap")
    def _write_death(self, event: CodeSet | None, write: Any) -> Any:
        return "death" if event is None else write(event)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.event is None and self.or_death:
            raise InputError('or_death adds nothing to event = "death". Remove it.')
        if not self.coded and (self.lookback is not None or self.prevalent == "keep"):
            raise InputError("prevalent and lookback apply only to coded events. Remove them.")
        if self.lookback is not None and self.prevalent == "keep":
            raise InputError('lookback limits an exclusion that prevalent = "keep" turns off.')
        if len(set(self.causes.values())) < len(self.causes):
            raise InputError("The outcome, death and each competing event need different names.")
        return self

    @property
    def death_code(self) -> int:
        """The event code that a death gets."""
        return 1 if self.event is None or self.or_death else 2

    @property
    def causes(self) -> dict[int, str]:
        """The name of each event code."""
        first = {1: self.name or ("death" if self.event is None else "outcome")}
        return {self.death_code: "death"} | first | dict(enumerate(self.competing, 3))

    @property
    def coded(self) -> dict[int, CodeSet]:
        """The code set of each event code that has one."""
        first = {} if self.event is None else {1: self.event}
        return first | dict(enumerate(self.competing.values(), 3))

    def describe(self) -> str:
        """The rules as sentences."""
        event = "death" if self.event is None else f"the first record of {self.event.describe()}"
        event += ", or death" if self.or_death else ""
        rivals = [f"{name} ({codes.describe()})" for name, codes in self.competing.items()]
        prior = " or ".join(["the outcome"] * bool(self.event) + list(self.competing))
        fate = "were excluded" if self.prevalent == "exclude" else "were kept"
        return _sentences(
            f"The outcome was {f'{self.name}: ' if self.name else ''}{event}",
            _clause("It competed with", [self.death_code == 2 and "death", *rivals]),
            self.coded and f"Patients who had {prior} {describe_lookback(self.lookback)} {fate}",
        )


_LAST_VISIT = (
    "Follow-up ended at each patient's last visit, but deaths after it were counted. This follows "
    "the dead further than the living, which overstates mortality. Adding a grace period treats "
    "them alike."
)
_BEFORE_GAP = (
    "Follow-up ended at the visit before a gap, but a death soon after a visit was counted. This "
    "follows the dead further than the living, which overstates mortality. Censoring at the end of "
    "the gap treats them alike."
)


class FollowUpRules(Section):
    """`[follow_up]`: when observation ends. The earliest of the rules applies."""

    until: Until | None = None
    end: date | None = None
    grace: Length | None = None
    gap: Span | None = None
    gap_censors_at: Literal["gap_end", "last_visit"] = "gap_end"
    stop: CodeSet | None = None
    max: Span | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.grace is not None and self.until != "last_visit":
            raise InputError('grace runs from the last visit: add until = "last_visit".')
        if self.gap is None and self.gap_censors_at != "gap_end":
            raise InputError('gap_censors_at needs a gap, such as gap = "180d".')
        return self

    def describe(self) -> str:
        """The rules as sentences. `Cohort.follow_up` has the format's defaults filled in."""
        visit = "the last visit, although deaths after it were counted"
        if self.grace is not None:
            visit = f"{describe_duration(self.grace)} after the last visit"
        gap = self.gap and f"{describe_duration(self.gap)} without a visit"
        ends = [
            self.until == "observation_end" and "the end of the observation period",
            self.until == "last_visit" and visit,
            self.end and f"the data cut ({self.end})",
            not self.end and self.until in (None, "data_end") and "the end of the records",
            gap and f"the {'end of' if self.gap_censors_at == 'gap_end' else 'visit before'} {gap}",
            self.stop and f"a record of {self.stop.describe()}",
            self.max and f"{describe_duration(self.max)} after the index date",
        ]
        several = sum(map(bool, ends)) > 1
        return _sentences(
            _clause(f"Follow-up was censored at{' the earliest of:' if several else ''}", ends)
        )

    @property
    def biases(self) -> list[str]:
        """How these rules, which are never the default, distort mortality."""
        applies = {
            _LAST_VISIT: self.until == "last_visit" and self.grace is None,
            _BEFORE_GAP: self.gap_censors_at == "last_visit",
        }
        return [bias for bias in applies if applies[bias]]


def _clause(opening: str, items: list[Any]) -> str:
    """The opening and the items that apply, or nothing if none does."""
    return f"{opening} {'; '.join(filter(None, items))}" if any(items) else ""


def _sentences(*clauses: Any) -> str:
    return " ".join(f"{clause}." for clause in clauses if clause)
