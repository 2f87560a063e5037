"""Building blocks of the study file's sections."""

import os
import re
from pathlib import Path
from typing import Annotated, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationInfo,
)

from riskset.core.errors import InputError

DAYS_PER_YEAR = 365.25

_DAYS_IN = {"d": 1.0, "w": 7.0, "m": DAYS_PER_YEAR / 12, "y": DAYS_PER_YEAR}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) *(d|days?|w|weeks?|m|months?|y|years?)", re.IGNORECASE)


class Section(BaseModel):
    """A table of the study file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def parse_duration(text: object) -> float:
    """The days in a duration such as "180d", "6m" or "5y"."""
    match = _DURATION.fullmatch(text.strip()) if isinstance(text, str) else None
    if match is None:
        raise InputError(
            f'{text!r} is not a duration. Write a number and a unit in quotes: "30d", "2w", '
            '"6m" or "5y".'
        )
    return float(match[1]) * _DAYS_IN[match[2][0].lower()]


def describe_duration(days: float) -> str:
    """A duration in words, in the largest unit that divides it."""
    for unit, length in ("year", _DAYS_IN["y"]), ("month", _DAYS_IN["m"]), ("day", 1.0):
        count = round(days / length, 9)
        if unit == "day" or (count and count.is_integer()):
            break
    return f"{count:g} {unit}{'' if count == 1 else 's'}"


def _beside_study_file(path: Path, info: ValidationInfo) -> Path:
    home_expanded = os.path.expanduser(path)  # noqa: PTH111 - pathlib raises for an unknown user
    return Path((info.context or {}).get("folder", ""), home_expanded)


Duration: TypeAlias = Annotated[
    float, BeforeValidator(parse_duration), PlainSerializer(lambda days: f"{days:.6f}d")
]
"""A length of time in days, written with its unit."""

StudyPath: TypeAlias = Annotated[Path, AfterValidator(_beside_study_file)]
"""A path relative to the study file, whose folder comes in the validation context."""
