"""A study's results, and the files in which they are shared."""

import html
import json
import math
import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from riskset.core.errors import suggestion
from riskset.core.files import staging
from riskset.core.progress import step
from riskset.study.sharing.disclosure import Disclosure

Document: TypeAlias = dict[str, Any]
"""Part of results.json. It may hold arrays and frames; a frame becomes a list of rows."""

_LIBRARIES = ("riskset", "numpy", "scipy", "numba", "polars", "ibis-framework", "duckdb")


class Part(Protocol):
    """The exact result of one step of a study."""

    def shareable(self, disclosure: Disclosure) -> Document:
        """What results.json and the report say of it."""

    def _repr_html_(self) -> str: ...


@dataclass(frozen=True)
class StoredModel:
    """A fitted model, and the recipe that rebuilds its inputs from new records."""

    model: Any
    recipe: Mapping[str, Any] | None = None


@dataclass(frozen=True, repr=False)
class Results(Mapping[str, Any]):
    """The exact result of each step, by name: `results["cohort"]`, `results["exposure"]`.

    Attributes
    ----------
    truth
        For simulated records, what each step should have found, to be shown beside it.
    """

    title: str
    parts: Mapping[str, Part]
    seed: int = 0
    min_count: int = Disclosure.min_count
    models: Mapping[str, StoredModel] = field(default_factory=dict)
    truth: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        if name not in self.parts:
            raise KeyError(f"The study has no result {name!r}. {suggestion(name, self.parts)}")
        return self.parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parts)

    def __len__(self) -> int:
        return len(self.parts)

    def __repr__(self) -> str:
        findings = (repr(part) for name, part in self.parts.items() if name != "baseline")
        return "\n\n".join([self.title, *findings])

    def _repr_html_(self) -> str:
        parts = "".join(part._repr_html_() for part in self.parts.values())
        return f"<h3>{html.escape(self.title)}</h3>{parts}"

    def shareable(self) -> Document:
        """The content of results.json, with small counts hidden. The report shows only this."""
        disclosure = Disclosure(self.min_count)
        parts = {name: part.shareable(disclosure) for name, part in self.parts.items()}
        for name, truth in self.truth.items():
            parts[name]["truth"] = truth
        versions = {name: version(name) for name in _LIBRARIES}
        return _plain_data(
            {
                "title": self.title,
                **parts,
                "model_files": [f"models/{name}.riskset" for name in self.models],
                "simulated": bool(self.truth),
                "seed": self.seed,
                "min_count": self.min_count,
                "versions": {**versions, "python": platform.python_version()},
            }
        )

    def write(self, folder: str | Path) -> None:
        """Write report.html, results.json and models/. A failure leaves earlier ones whole."""
        from riskset.models.files import save
        from riskset.models.state import with_argument
        from riskset.report import render

        folder = Path(folder)
        document = self.shareable()
        with step("Writing the report"), staging(folder, folder) as scratch:
            text = json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False)
            (scratch / "results.json").write_text(text + "\n", encoding="utf-8")
            (scratch / "report.html").write_text(render(document), encoding="utf-8")
            for name, stored in zip(document["model_files"], self.models.values(), strict=True):
                # Testing let rare categories pass as missing; in use, an unseen one is an error.
                model = with_argument(stored.model, "unknown", "error")
                save(model, scratch / name, recipe=stored.recipe)
            outdated = _models_of_last_run(folder)
            for name in (*document["model_files"], "results.json", "report.html"):
                (folder / name).parent.mkdir(exist_ok=True)
                (scratch / name).replace(folder / name)
            for name in outdated.difference(document["model_files"]):
                (folder / name).unlink()


def _models_of_last_run(folder: Path) -> set[str]:
    """Model files that would be mistaken for this run's. The user's own files are left alone."""
    try:
        listed = json.loads((folder / "results.json").read_bytes())["model_files"]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return set()
    return {f"models/{path.name}" for path in folder.glob("models/*.riskset")}.intersection(listed)


def _plain_data(value: Any) -> Any:
    """JSON types only. What is not a finite number becomes null."""
    if isinstance(value, pl.DataFrame):
        value = value.to_dicts()
    elif isinstance(value, pl.Series):
        value = value.to_list()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain_data(item) for item in value]
    if isinstance(value, float):
        # Ten digits hide the last bits, which vary with the number of BLAS threads.
        return float(f"{value:.10g}") if math.isfinite(value) else None
    return value
