"""What a user may have to say about a table file."""

import codecs
from typing import Literal

from pydantic import field_validator

from riskset.core.errors import InputError
from riskset.core.settings import Section


class TableOptions(Section):
    """Settles what a file leaves open. Most files need none of these.

    Attributes
    ----------
    date_order
        Whether 03/04/2020 has the day ("dmy") or the month ("mdy") first.
    decimal
        The decimal mark, which decides what 1,234 and 1.234 mean.
    missing
        Words that mean a missing value, besides `NA`, `.` and the like.
    encoding
        Of a text file that is not in UTF-8, UTF-16 or Windows-1252.
    sheet
        The sheet of a workbook; by default the first.
    """

    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise InputError(f'{name!r} is not an encoding. An example is "cp1250".') from None


def or_set(option: str, how: str = "") -> str:
    """Ends a remedy with the option that spares editing the file, for the files that have it."""
    flag = f"--{option.replace('_', '-')}"
    return f"; or set {option} in [records], or {flag} for a ready table{how and f', to {how}'}"
