"""Reading the study file, with errors that say which key to change."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from riskset.core.errors import InputError, suggestion

Settings = TypeVar("Settings", bound=BaseModel)

MAX_BYTES = 5_000_000

_SHAPES = {  # In TOML's words, for the faults that Pydantic words in Python's.
    **dict.fromkeys(("model_type", "dict_type"), "a table of keys, as in { key = value }"),
    "tuple_type": "a list in square brackets",
    "path_type": "a path in quotes",
    **dict.fromkeys(
        ("date_type", "date_parsing", "date_from_datetime_parsing", "date_from_datetime_inexact"),
        "a date written as year, month and day, as in 2015-12-31",
    ),
}


def read_study_file(path: Path, layout: type[Settings]) -> Settings:
    """Parse and check a study file. Paths in it are relative to the file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes. Move long code lists to files.")
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text, codes and durations in quotes, "
            "and write paths with forward slashes."
        ) from error
    return check_study(content, layout, path.parent, str(path))


def check_study(
    content: Mapping[str, Any], layout: type[Settings], folder: Path, name: str
) -> Settings:
    """Check the parsed content of a study file."""
    try:
        return layout.model_validate(content, context={"folder": folder})
    except OSError as error:
        raise InputError(f"{name}: could not read {error.filename}: {error.strerror}.") from error
    except ValidationError as error:
        # A mistyped key also shows as a missing one; the first message covers both.
        faults = [fault for fault in error.errors() if fault["type"] == "extra_forbidden"]
        lines = list(dict.fromkeys(_explain(fault, layout) for fault in faults or error.errors()))
        raise InputError("\n".join(f"{name}: {line}" for line in lines[:10])) from None


def _explain(fault: ErrorDetails, layout: type[BaseModel]) -> str:
    location = [part for part in fault["loc"] if isinstance(part, str)]
    where = _key_name(location)
    if fault["type"] == "extra_forbidden":
        return f"{where} is not known. {_nearest_key(location, layout)}"
    if fault["type"] == "missing":
        return f"{where} is required. Add it."
    if fault["type"] == "value_error":
        return f"{where}: {fault['ctx']['error']}".removeprefix(": ")
    if shape := _SHAPES.get(fault["type"]):
        return f"{where} must be {shape}, not {fault['input']!r}."
    wanted = fault["msg"].replace("Input", "It").partition(", unable to ")[0]
    return f"{where} cannot be {fault['input']!r}. {wanted}."


def _key_name(location: list[str]) -> str:
    if len(location) < 2:
        return "".join(location)
    return f"[{location[0]}] {'.'.join(location[1:])}".strip()


def _nearest_key(location: list[str], layout: type[BaseModel]) -> str:
    """Point to the section that has this very key, or else to a similar key here."""
    *parents, key = location
    for name, field in layout.model_fields.items():
        if len(parents) < 2 and any(key in own.model_fields for own in _sections(field.annotation)):
            return f"It belongs under [{name}]."
    if key in layout.model_fields and len(parents) == 1:
        return "It belongs at the top level of the file."
    sections: list[type[BaseModel]] = [layout]
    for parent in parents:  # A step that is no field is a name that the user chose.
        fields = [own.model_fields[parent] for own in sections if parent in own.model_fields]
        sections = [own for field in fields for own in _sections(field.annotation)] or sections
    return suggestion(key, (name for own in sections for name in own.model_fields))


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    """The sections inside a type, through unions, lists and dictionaries."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)
