"""Baseline features: what the records held on each patient's index date."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from riskset.cohort.code_history import CodeHistory, read_history
from riskset.cohort.feature_rules import FeatureColumn, FeatureRules
from riskset.cohort.lookup import explain_no_match
from riskset.cohort.population import Population
from riskset.cohort.static import static_columns
from riskset.cohort.summaries import count_history, latest_history
from riskset.core.arrays import Bools, Ints
from riskset.core.display import Printable
from riskset.core.errors import InputError, listing, plural, warn
from riskset.core.frames import require_columns
from riskset.core.progress import step
from riskset.records.records import Records


@dataclass(frozen=True, repr=False, eq=False)
class Features(Printable):
    """A cohort's features, held sparsely until columns are asked for.

    Attributes
    ----------
    expert
        Age, the static columns and the named features.
    """

    rules: FeatureRules
    expert: tuple[FeatureColumn, ...]
    _expert_values: pl.DataFrame
    _history: CodeHistory

    def __len__(self) -> int:
        return self._history.patients

    def choose(self, rows: Ints | Bools | None = None) -> tuple[FeatureColumn, ...]:
        """The data-driven columns, chosen from the given rows of the cohort alone."""
        return self._history.choose(self.rules, rows)

    def frame(self, columns: Sequence[FeatureColumn] | None = None) -> pl.DataFrame:
        """The columns for every patient, in cohort order. Flags are bytes; missing is null.

        By default, the expert columns and those chosen from all rows. For prediction pass
        `features.expert + features.choose(training_rows)`.
        """
        columns = self.expert + self.choose() if columns is None else columns
        if not all(isinstance(column, FeatureColumn) for column in columns):
            raise InputError(
                "frame takes columns from .expert and .choose(). To pick by name, use "
                ".frame().select(names)."
            )
        expert = [column.name for column in columns if column.expert]
        require_columns(self._expert_values.columns, expert, "The patients table")
        return pl.DataFrame(
            [
                self._expert_values[column.name] if column.expert else self._history.build(column)
                for column in columns
            ]
        )

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        chosen = self.choose()
        heading = (
            f"Features of {plural(len(self), 'patient')}: "
            f"{len(self.expert):,} expert and {len(chosen):,} data-driven"
        )
        rows = [(column.name, column.kind, column.label) for column in self.expert + chosen]
        return heading, pl.DataFrame(rows, ["name", "kind", "label"], orient="row")


def build_features(
    records: Records,
    cohort: Population,
    rules: FeatureRules | None = None,
    columns: Sequence[FeatureColumn] | None = None,
) -> Features:
    """Gather features from records up to and including the index date.

    Given the `columns` of an earlier study, only those are gathered, for `.frame(columns)`.
    A code that these records lack is then 0 or missing for everyone.
    """
    rules = rules or FeatureRules()
    static = rules.static if columns is None else [c.name for c in columns if c.kind == "static"]
    with step("Gathering features"):
        fixed = static_columns(records, cohort, static)
        named = _named_columns(records, cohort, rules, check=columns is None)
        history = read_history(records, cohort, rules, columns)
    if taken := rules.named.keys() & set(fixed.columns):
        raise InputError(
            f"The patients table has a column {listing(sorted(taken))}. "
            "Give the feature another name, or list the static columns that you want."
        )
    age = cohort.age
    expert = [FeatureColumn(name=n, label=n, kind="static") for n in fixed.columns]
    expert += [FeatureColumn(name=n, label=n, kind="named") for n in rules.named]
    if age.count() or not len(cohort):
        expert.insert(0, FeatureColumn(name="age", label="age", kind="age"))
    return Features(rules, tuple(expert), pl.DataFrame([age, *fixed, *named]), history)


def _named_columns(
    records: Records, cohort: Population, rules: FeatureRules, check: bool
) -> list[pl.Series]:
    valued = {name: rule for name, rule in rules.named.items() if rule.take == "latest"}
    counted = {name: rule for name, rule in rules.named.items() if name not in valued}
    found = latest_history(records, cohort, list(valued.values()))
    found += count_history(records, cohort, list(counted.values()))
    columns = []
    for (name, rule), column in zip((valued | counted).items(), found, strict=True):
        if check and len(cohort) and name in valued and not column.count():
            fallback = f"No patient has a value for {name!r} ({rule.describe()})."
            warn(explain_no_match(records, rule, repr(name)) or fallback)
        elif check and not column.sum() and (why := explain_no_match(records, rule, repr(name))):
            warn(why)
        columns.append(((column > 0).cast(pl.Int8) if rule.take == "flag" else column).alias(name))
    return columns
