"""Groups to compare, fixed by what was known on the index date."""

from dataclasses import dataclass
from typing import Self

import polars as pl
from pydantic import Field, model_validator

from riskset.cohort.codesets import Text
from riskset.cohort.lookup import require_match
from riskset.cohort.population import Population
from riskset.cohort.rules import History
from riskset.cohort.static import MAX_STATIC_LEVELS, static_columns
from riskset.cohort.summaries import count_history
from riskset.core.display import Printable
from riskset.core.errors import InputError, plural, suggestion
from riskset.core.settings import Section
from riskset.records.records import Records

IN_NONE = "In no exposure group"
IN_SEVERAL = "In several exposure groups"


class ExposureRules(Section):
    """`[exposure]`: named code sets, or the values of a column of the patients table.

    Attributes
    ----------
    groups
        A patient is in a group if they have one of its records in its look-back.
    otherwise
        A group for the patients in none of the others. Without it they are left out.
    column
        In place of `groups`: each value is a group.
    reference
        The group that others are compared with. By default `otherwise`, or else the first.
    """

    groups: dict[Text, History] = Field(default_factory=dict)
    otherwise: Text | None = None
    column: Text | None = None
    reference: Text | None = None

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if bool(self.groups) == bool(self.column):
            raise InputError("An exposure needs either groups or a column.")
        if self.otherwise in self.groups:
            raise InputError(f"otherwise needs a name of its own, not {self.otherwise!r}.")
        if self.groups:
            self.levels(list(self.groups))
        return self

    def levels(self, names: list[str]) -> list[str]:
        """All the groups, with the reference first."""
        names = list(dict.fromkeys([self.otherwise, *names] if self.otherwise else names))
        if len(names) < 2:
            raise InputError(
                'A comparison needs two groups. Add another, or otherwise = "unexposed".'
            )
        reference = self.reference or names[0]
        if reference not in names:
            raise InputError(f"No group is named {reference!r}. {suggestion(reference, names)}")
        return list(dict.fromkeys([reference, *names]))

    def describe(self) -> str:
        """The rules as sentences."""
        groups = [f"{name} ({codes.describe()})" for name, codes in self.groups.items()]
        groups = groups or [f"the values of {self.column}"]
        groups += [f"{self.otherwise} (everyone else)"] if self.otherwise else []
        unplaced = ["no group"] * (not self.otherwise) + ["several groups"] * (len(self.groups) > 1)
        reference = self.levels(list(self.groups))[0] if self.groups else self.reference
        return (
            f"The groups were {'; '.join(groups)}."
            + (f" The reference was {reference}." if reference else "")
            + (f" Patients in {' or in '.join(unplaced)} were left out." if unplaced else "")
        )


@dataclass(frozen=True, repr=False, eq=False)
class Exposure(Printable):
    """Each patient's group.

    Attributes
    ----------
    group
        In cohort order: an Enum whose first level is the reference, null for those left out.
    left_out
        Who those are, by reason: `cohort.without(left_out)` adds them to the attrition.
    """

    group: pl.Series
    left_out: dict[str, pl.Series]

    @property
    def levels(self) -> list[str]:
        """The groups, with the reference first."""
        return self.group.dtype.categories.to_list()  # type: ignore[attr-defined]

    @property
    def counts(self) -> pl.DataFrame:
        """`group` and `patients`, followed by those left out."""
        members = {level: self.group == level for level in self.levels} | self.left_out
        return pl.DataFrame(
            {"group": list(members), "patients": [m.sum() for m in members.values()]}
        )

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return f"Exposure groups, with {self.levels[0]} as the reference", self.counts


def assign_exposure(records: Records, cohort: Population, rules: ExposureRules) -> Exposure:
    """Put each patient in a group, from records up to and including the index date."""
    if rules.column:
        group = static_columns(records, cohort, [rules.column]).to_series()
        names = group.drop_nulls().unique().sort().cast(pl.String).to_list()
        if not 2 <= len(names) <= MAX_STATIC_LEVELS:
            raise InputError(
                f"Column {rules.column!r} has {plural(len(names), 'value')} in the cohort, but an "
                f"exposure needs 2 to {MAX_STATIC_LEVELS}. Choose another, or group its values."
            )
        group = group.cast(pl.String)
        memberships = group.is_not_null().cast(pl.Int64)
    else:
        names = list(rules.groups)
        counts = count_history(records, cohort, list(rules.groups.values()))
        for (name, codes), count in zip(rules.groups.items(), counts, strict=True):
            if not count.sum():
                require_match(records, codes, f"the group {name!r}")
        inside = pl.DataFrame(counts) > 0
        memberships = inside.sum_horizontal()
        labels = (pl.when(pl.nth(i)).then(pl.lit(name)) for i, name in enumerate(names))
        group = inside.select(pl.when(memberships == 1).then(pl.coalesce(labels))).to_series()
    left_out = {IN_SEVERAL: memberships > 1} if len(rules.groups) > 1 else {}
    if rules.otherwise:
        group = group.set(memberships == 0, rules.otherwise)
    else:
        left_out = {IN_NONE: memberships == 0} | left_out
    return Exposure(group.cast(pl.Enum(rules.levels(names))).alias("exposure"), left_out)
