"""What was odd in the records."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from riskset.core.display import Printable
from riskset.study.data import StudyData
from riskset.study.results import Document
from riskset.study.sharing.disclosure import Disclosure


@dataclass(frozen=True, repr=False)
class DataQuality(Printable):
    """Counts of what was odd in the whole of the `records`, and among the cohort's `patients`."""

    records: Mapping[str, int]
    patients: Mapping[str, int]
    cohort_size: int

    @classmethod
    def of(cls, data: StudyData) -> "DataQuality":
        return cls(data.records.quality(), data.cohort.counts, len(data.cohort))

    def shareable(self, disclosure: Disclosure) -> Document:
        def rows(counts: Mapping[str, int], of: int | None) -> list[Document]:
            return [
                {"check": check, "count": disclosure.count(n, of)} for check, n in counts.items()
            ]

        return {
            "records": rows(self.records, None),
            "patients": rows(self.patients, self.cohort_size),
        }

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        found = [row for row in (*self.records.items(), *self.patients.items()) if row[1]]
        if not found:
            return "Data quality: nothing odd was found", None
        return "Data quality", pl.DataFrame(found, ["finding", "count"], orient="row")
