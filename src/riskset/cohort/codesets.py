"""Sets of codes, as a study file writes them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

import polars as pl
from pydantic import (
    BeforeValidator,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from riskset.core.errors import InputError, listing, plural
from riskset.core.settings import Section, StudyPath
from riskset.core.table_files import folded
from riskset.core.tables import file_rows, read_table
from riskset.core.workbooks import other_sheets

_MOST_TITLE_ROWS = 10

Text = Annotated[str, StringConstraints(min_length=1)]


def _as_codes(codes: Any) -> Any:
    """Accept a lone code, and whole numbers, which TOML cannot write with a leading zero."""
    codes = codes if isinstance(codes, list | tuple) else [codes]
    if fractions := [code for code in codes if isinstance(code, float)]:
        raise InputError(f"Put the code {listing(fractions)} in quotes: numbers lose their zeros.")
    return [str(code).strip() if type(code) in (int, str) else code for code in codes]


class CodeSet(Section):
    """The records with certain codes. A list of code sets is read as `any_of`.

    Attributes
    ----------
    codes
        Matched literally, except that a trailing `*` makes a prefix.
    file
        A table with a `code` column and perhaps a `system` column. It is read at once, and
        its codes take its place.
    system, source
        Only records of this vocabulary, or from this kind of table. Case is ignored.
    descendants
        Also the codes below these in the records' hierarchy.
    above, below
        Only records whose value lies strictly above or below this.
    """

    codes: Annotated[tuple[Text, ...], BeforeValidator(_as_codes)] = ()
    file: StudyPath | None = Field(default=None, exclude=True)
    any_of: tuple["CodeSet", ...] = ()
    system: Text | None = None
    source: Text | None = None
    descendants: bool = False
    above: float | None = None
    below: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, CodeSet):
            return given.model_dump()
        if isinstance(given, list | tuple):
            return {"codes" if all(isinstance(x, str) for x in given) else "any_of": given}
        if not isinstance(given, dict) or given.get("file") is None:
            return given
        if given.get("codes") or given.get("any_of"):
            raise InputError("Give codes or file, not both. A list of code sets combines them.")
        path = TypeAdapter(StudyPath).validate_python(given["file"], context=info.context)
        return given | {"file": None} | _read_code_list(path)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.codes) == bool(self.any_of):
            raise InputError('A code set needs one of codes, file and any_of: codes = ["I10"].')
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise InputError(
                f"No value is both above {self.above:g} and below {self.below:g}. "
                "For values outside a range, list two code sets."
            )
        return self

    @property
    def listed(self) -> list[str]:
        """Every code and prefix that the set names."""
        return [*self.codes, *(code for part in self.any_of for code in part.listed)]

    def describe(self) -> str:
        """The set in words: `LOINC 33914-3 with a value below 30`."""
        words = ", or ".join(part.describe() for part in self.any_of) or _name(self.codes)
        if self.system:
            words = f"{self.system} {words}"
        if self.descendants:
            words += " or a descendant"
        if self.source:
            words += f" among {self.source} records"
        limits = {"above": self.above, "below": self.below}
        if given := [f"{side} {limit:g}" for side, limit in limits.items() if limit is not None]:
            words += f" with a value {' and '.join(given)}"
        return words


def code_sets_in(settings: object) -> Iterator[CodeSet]:
    """Every outermost code set in some rules, however deeply they are nested."""
    if isinstance(settings, CodeSet):
        yield settings
    elif isinstance(settings, Section | dict):
        for part in dict(settings).values():
            yield from code_sets_in(part)


def _name(codes: tuple[str, ...], limit: int = 8) -> str:
    if codes == ("*",):
        return "any code"
    if len(codes) > limit:
        return f"one of {len(codes):,} codes ({', '.join(codes[:3])}, ...)"
    return " or ".join(filter(None, [", ".join(codes[:-1]), codes[-1]]))


def _read_code_list(path: Path) -> dict[str, Any]:
    table = read_table(path, text=True)
    # The title of a list with one or two columns looks just like its header.
    rows = [tuple(table.columns), *table.head(_MOST_TITLE_ROWS).rows()]
    names = [[folded(cell or "") for cell in row] for row in rows]
    skipped = next((number for number, row in enumerate(names) if "code" in row), 0)
    listed = pl.DataFrame(dict(zip(names[skipped], table[skipped:], strict=True)))
    if "code" not in listed.columns or listed.is_empty():
        raise InputError(
            f"{path} needs a column headed 'code' with at least one code under it. "
            f"It has {plural(len(table), 'row')} under {listing(table.columns)}."
            f"{other_sheets(path)}"
        )
    if listed["code"].null_count():
        where = file_rows(path, [False] * skipped + list(listed["code"].is_null()))
        raise InputError(f"The code is missing in {where}. Fill in or remove those rows.")
    if "system" not in listed.columns:
        return {"codes": listed["code"].unique(maintain_order=True).to_list()}
    codes = pl.col("code").unique(maintain_order=True)
    return {"any_of": listed.group_by("system", maintain_order=True).agg(codes=codes).to_dicts()}
