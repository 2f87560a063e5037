"""What a user may have to say about a table file."""

import codecs
from typing import Literal

from pydantic import field_validator

from riskset.core.errors import InputError
from riskset.core.settings import Section

_OFFERS = {
    "date_order": 'Or set {} to "dmy" or "mdy".',
    "decimal": 'Or set {} to "." or ",".',
    "missing": "Or list the words that mean no value under {}.",
    "encoding": 'Or set {} to the one that it has, such as "cp1252".',
    "sheet": "Or name the one sheet to read with {}.",
    "categories": "If the column holds categories, name it under {}.",
}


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
    keep_case
        Columns in which words that differ only in case are different categories.
    """

    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    keep_case: tuple[str, ...] = ()

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")  # The lookup alone would let in codecs such as "hex".
            return name and codecs.lookup(name).name
        except LookupError:
            raise InputError(f'{name!r} is not an encoding. An example is "cp1250".') from None

    def spelling(self, option: str) -> str | None:
        """How this file's user would write an option; None if they have no such option."""
        return option if option in TableOptions.model_fields else None

    def offer(self, *options: str) -> str:
        """Sentences to end a message, on those of the options that this file's user can set."""
        spelled = {option: self.spelling(option) for option in options}
        return "".join(f" {_OFFERS[key].format(word)}" for key, word in spelled.items() if word)


class NoOptions(TableOptions):
    """For a file about which nothing can be said, such as a code list."""

    def spelling(self, option: str) -> None:
        return None
