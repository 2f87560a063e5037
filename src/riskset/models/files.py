"""Model files: safetensors arrays, with a JSON description and a checksum in the header."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from textwrap import shorten
from typing import Any

import polars as pl
import safetensors
import safetensors.numpy
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from riskset import __version__
from riskset.core.errors import InputError
from riskset.core.files import replacing
from riskset.models.state import Arrays, decode, encode
from riskset.models.trial import try_model

FORMAT_VERSION = 1


def save(model: Any, path: str | Path, *, recipe: Mapping[str, Any] | None = None) -> None:
    """Write a fitted model, transformer or pipeline, with its preprocessing.

    The file holds no patient rows, but is derived from patients: treat it as sensitive.
    `recipe` is plain data kept beside the model; a study stores its feature rules there.
    """
    arrays: Arrays = {}
    content = {"model": encode(model, arrays), "recipe": recipe}
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError):
        raise InputError(
            f"This {type(model).__name__} is not a fitted model. Fit it first."
        ) from None
    try:
        description = json.dumps(content, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise InputError(f"recipe must be plain data that JSON can hold ({error}).") from error
    header = {
        "riskset_format": str(FORMAT_VERSION),
        "riskset_version": __version__,
        "description": description,
        "sha256": _checksum(description, arrays),
    }
    try:
        data = safetensors.numpy.save(arrays, header)
    except safetensors.SafetensorError as error:
        raise InputError(
            f"This model cannot be saved ({error}). A file holds at most 100 MB of names and "
            "settings. Fit it on fewer columns."
        ) from error
    with replacing(path) as draft:
        draft.write_bytes(data)


def load(path: str | Path) -> Any:
    """Read a model written by `save` or by a study. No code in the file is run."""
    return load_with_recipe(path)[0]


def load_with_recipe(path: str | Path) -> tuple[Any, dict[str, Any] | None]:
    """A model, and the recipe that was saved beside it."""
    header, arrays = _read(Path(path))
    try:
        if _checksum(header["description"], arrays) != header["sha256"]:
            raise ValueError("its checksum does not match")
        content = json.loads(header["description"])
        model = decode(content["model"], arrays)
        check_is_fitted(model)
        try_model(model)
        if not isinstance(content["recipe"], dict | None):
            raise ValueError("its recipe is not a mapping")
        return model, content["recipe"]
    # An altered model can fail its trial in any way at all.
    except (Exception, pl.exceptions.PanicException) as error:
        reason = shorten(str(error)[:1_000], 200)
        raise InputError(
            f"{path} was altered or damaged ({reason}). Copy it again, or fit the model anew."
        ) from error


def _read(path: Path) -> tuple[dict[str, str], Arrays]:
    if not path.is_file():
        raise InputError(f"There is no model file at {path}. Check the path.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            _check_format(path, header)
            return header, {key: file.get_tensor(key) for key in file.offset_keys()}
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise InputError(
            f"{path} is not a riskset model file, or was cut short ({error}). "
            "Check the path, or copy the file again."
        ) from error


def _check_format(path: Path, header: Mapping[str, str]) -> None:
    if "riskset_format" not in header:
        raise InputError(f"{path} is not a riskset model file. Write one with riskset.save.")
    if header["riskset_format"] != str(FORMAT_VERSION):
        raise InputError(
            f"{path} has model format {header['riskset_format']}, from riskset "
            f"{header.get('riskset_version')}; this is riskset {__version__}, which reads format "
            f"{FORMAT_VERSION}. Upgrade riskset to open it."
        )


def _checksum(description: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(description.encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
