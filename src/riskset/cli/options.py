"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def column(meaning: str, metavar: str = "COL") -> Any:
    """An option that names a column, or takes one value of another kind."""
    return typer.Option(metavar=metavar, help=meaning)


def columns(meaning: str) -> Any:
    """An option that takes a comma-separated list."""
    return column(meaning, "A,B")


def number(meaning: str, least: int = 0, most: int | None = None) -> Any:
    """An option that takes a whole number."""
    return typer.Option(metavar="N", help=meaning, min=least, max=most)


def names(text: str | None) -> list[str]:
    """The items of a comma-separated option."""
    return [item.strip() for item in (text or "").split(",") if item.strip()]


StudyArgument = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
TableArgument = Annotated[
    Path,
    typer.Argument(
        metavar="TABLE", help="A row per patient: CSV, Excel, Parquet, SAS, Stata or SPSS."
    ),
]
FolderOption = Annotated[Path, column("The folder for the report and results.", "DIR")]
FileOption = Annotated[Path, column("A .csv or .parquet file to write.", "FILE")]
MinCount = Annotated[int, number("Hide smaller counts of patients in the report.", least=1)]
Patient = Annotated[
    str | None,
    typer.Option("--id", metavar="COL", help="The patient's id, if not called id or patient_id."),
]

_ABOUT_THE_FILE = {
    "date_order": column("dmy or mdy, if the file's dates could be either.", "ORDER"),
    "decimal": column("The file's decimal mark, if 1,234 is ambiguous.", "MARK"),
    "missing": columns("Words that mean no value, besides NA and the like."),
    "encoding": column("The file's encoding, if not UTF-8, UTF-16 or Windows-1252.", "NAME"),
    "sheet": column("The workbook's sheet; by default the first.", "NAME"),
    "keep_case": columns("Columns in which Low and low are different categories."),
}


def with_table_options(work: Callable[..., str]) -> Callable[..., str]:
    """Give a command's `options` parameter, if it has one, the options about a table file."""
    parameters = dict(inspect.signature(work).parameters)
    if parameters.pop("options", None) is None:
        return work

    @functools.wraps(work)
    def run(**arguments: Any) -> str:
        given = {name: value for name in _ABOUT_THE_FILE if (value := arguments.pop(name))}
        return work(**arguments, options=_table_options(given, [*parameters, *_ABOUT_THE_FILE]))

    added = {name: Annotated[str | None, option] for name, option in _ABOUT_THE_FILE.items()}
    keyword = inspect.Parameter.KEYWORD_ONLY
    extra = [
        inspect.Parameter(name, keyword, default=None, annotation=added[name]) for name in added
    ]
    run.__signature__ = inspect.Signature([*parameters.values(), *extra])  # type: ignore[attr-defined]
    run.__annotations__ = work.__annotations__ | added
    return run


def _table_options(given: dict[str, Any], offered: list[str]) -> Any:
    from riskset.core.table_options import TableOptions
    from riskset.study.file import check_study

    class Flags(TableOptions):
        def spelling(self, option: str) -> str | None:
            return f"--{option.replace('_', '-')}" if option in offered else None

    given |= {name: names(given[name]) for name in ("missing", "keep_case") if name in given}
    return check_study(given, Flags, Path(), "Options")
