"""What a model file keeps so that its inputs can be built again for new patients."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from riskset.cohort import CohortRules, FeatureColumn, FeatureRules, OutcomeRules, SequenceRules
from riskset.core.errors import InputError
from riskset.core.settings import Section


class Recipe(Section):
    """Part of the model file's format. A model of a ready table has no rules.

    Attributes
    ----------
    horizon
        The time at which the model was judged, in the outcome's unit.
    features, columns
        How a tabular model's inputs were made from records.
    sequences
        How an LSTM's were.
    """

    horizon: float | None = None
    cohort: CohortRules | None = None
    outcome: OutcomeRules | None = None
    features: FeatureRules | None = None
    columns: tuple[FeatureColumn, ...] = ()
    sequences: SequenceRules | None = None

    def stored(self) -> dict[str, Any]:
        """As plain data. Defaults are written out, so that a later change to one alters nothing."""
        return self.model_dump(mode="json")

    @classmethod
    def read(cls, stored: Mapping[str, Any] | None, path: Path) -> "Recipe":
        try:
            return cls.model_validate(stored or {})
        except ValidationError as error:
            raise InputError(f"{path} holds a recipe that riskset did not write.") from error
