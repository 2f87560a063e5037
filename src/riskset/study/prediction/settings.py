"""The `[prediction]` section of a study file."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from riskset.cohort.rules import Span
from riskset.core.errors import InputError, check_choice
from riskset.core.settings import Section
from riskset.evaluate.lineup import DEFAULT, expand_names


class PredictionSettings(Section):
    """The `models` to compare at the `horizon`, and how to `split` the patients.

    Attributes
    ----------
    test_from
        For a split by time, the first index date of the test patients.
    site, test_sites
        For a split by site, the column of the patients table, and the sites to test on.
    explain
        The model whose importance and effects are shown; by default the best.
    """

    horizon: Span
    models: Annotated[
        tuple[str, ...],
        Field(min_length=1),
        AfterValidator(lambda names: tuple(expand_names(names))),
    ] = DEFAULT
    split: Literal["auto", "random", "cv", "time", "site"] = "auto"
    test_from: date | None = None
    site: str | None = None
    test_sites: tuple[str, ...] | None = None
    explain: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.test_from and self.split != "time":
            raise InputError('test_from applies only with split = "time".')
        if (self.split == "site") != bool(self.site) or (self.test_sites and not self.site):
            raise InputError('A split by site needs both split = "site" and site = "COLUMN".')
        if self.explain:
            check_choice("explain", self.explain, [name for name in self.models if name != "lstm"])
        return self
