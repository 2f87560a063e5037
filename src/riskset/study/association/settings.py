"""The keys of `[association]`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ValidationInfo, model_validator

from riskset.cohort.rules import Span
from riskset.core.errors import InputError
from riskset.core.settings import Section, StudyPath


def _readable(given: Any, info: ValidationInfo) -> Any:
    """Refuse a mistyped prior when the file is read, not after the cohort is built."""
    from riskset.association.priors import as_joint_prior, as_prior  # Slow to import.

    read = as_joint_prior if info.field_name == "accuracy" else as_prior
    for prior in given.values() if isinstance(given, dict) else [given]:
        if prior is not None:
            read(prior)
    return given


WrittenPrior = Annotated[Any, AfterValidator(_readable)]
"""A number, text such as "beta(80, 20)", or a table of those by group."""


class AssociationSettings(Section):
    """`[association]`. The keys not listed here are arguments of `corrected_association`.

    Attributes
    ----------
    horizon
        The outcome counts if it comes after the index date, and no later than this after it.
    predictors, by
        Features, or "exposure" for the study's groups.
    reviews
        The filled-in sheet. By default that of `[incidence]`, if it has fixed-date answers.
    """

    horizon: Span
    predictors: tuple[str, ...] | None = None
    reviews: StudyPath | None = None
    sensitivity: WrittenPrior = None
    specificity: WrittenPrior = None
    accuracy: WrittenPrior = None
    by: str | None = None
    method: Literal["pie", "fixed", "joint", "bayes"] = "pie"
    interval: Literal["likelihood", "wald"] = "likelihood"
    penalty: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.predictors == ():
            raise InputError("predictors needs at least one name.")
        return self
