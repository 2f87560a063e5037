"""What every step of a study starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from riskset.cohort import Cohort, CohortRules, FeatureColumn, Features, OutcomeRules
from riskset.core.errors import InputError, suggestion
from riskset.records import Records


@dataclass(frozen=True, eq=False)
class StudyData:
    """The records, the cohort and its features, with the rules that made them.

    `group` is each patient's exposure group, if the study has any.
    """

    records: Records
    cohort: Cohort
    features: Features
    cohort_rules: CohortRules
    outcome_rules: OutcomeRules
    group: pl.Series | None
    seed: int

    def covariates(self, names: Sequence[str] | None, key: str) -> list[FeatureColumn]:
        """The features that the study file's `key` names.

        By default: age, sex, and whatever `[features]` asks for by name.
        """
        expert = self.features.expert
        if names is None:
            asked_for = self.features.rules.static or ("sex",)
            return [c for c in expert if c.kind != "static" or c.name in asked_for]
        known = {column.name: column for column in expert}
        if not known.keys() >= set(names):
            known |= {column.name: column for column in self.features.choose()}
        for name in names:
            if name not in known:
                raise InputError(
                    f"{key} names {name!r}, which is not a feature. {suggestion(name, known)} "
                    "New ones are defined under [features.named]."
                )
        return [known[name] for name in dict.fromkeys(names)]


def levels_of(group: pl.Series) -> list[str]:
    """The exposure groups, with the reference first."""
    assert isinstance(group.dtype, pl.Enum)
    return group.dtype.categories.to_list()
