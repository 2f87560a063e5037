"""Finding codes while the rest of the study file is still unwritten."""

import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from riskset.cohort import find_codes
from riskset.core.display import Printable
from riskset.core.errors import plural
from riskset.records import RecordsSettings, open_records
from riskset.study.file import read_study_file


class _RecordsOnly(BaseModel):
    records: RecordsSettings


@dataclass(frozen=True, repr=False)
class FoundCodes(Printable):
    """The codes that match a text, the most widely used first."""

    text: str
    table: pl.DataFrame
    limit: int
    _max_rows = sys.maxsize

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        if self.table.is_empty():
            return f"No code or description matches {self.text!r}. Try a shorter word.", None
        heading = f"{plural(len(self.table), 'code')} for {self.text!r}"
        if len(self.table) > self.limit:
            heading += f"; these are the {self.limit:,} commonest (--limit shows more)"
        return heading, self.table.head(self.limit)


def search_codes(study_file: Path, text: str, limit: int) -> FoundCodes:
    """Search the records that a study file names. Only its `[records]` section is read."""
    records = open_records(read_study_file(study_file, _RecordsOnly).records)
    return FoundCodes(text, find_codes(records, text), limit)
