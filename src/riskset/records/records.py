"""The tables that every reader gives, whatever the format and the engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal

import ibis


@dataclass(frozen=True)
class Records:
    """Lazy Ibis tables on one connection.

    `patient_id` has one type in all of them: text, or an integer where it is stored as one.

    Attributes
    ----------
    patients
        One row each: `patient_id`, `birth_date`, `death_date`, `sex`, then static columns.
        `sex` is "F", "M" or null. Never a name, an address or a national identifier.
    events
        `patient_id`, `date`, `time` (a timestamp as written, which orders a day's records),
        `source` (condition, medication, procedure, measurement, visit, ...), `system`, `code`,
        `value` (a float) and `visit_id`. The last two may be null.
    visits
        `patient_id` and `date` of each contact that shows the patient was under observation.
    descriptions
        `system`, `code` and `description`, at most one row a code.
    data_end
        Finds the data cut; gives None where the format has none, as with shifted dates.
    quality
        Counts what was odd in the records, by a phrase that describes it.
    periods
        `patient_id`, `start` and `end` of observation, where the format records them. A patient
        may have several, which do not overlap. `start` is null where only the end is known.
    ancestors
        `ancestor` and `code`, where the format has a hierarchy of codes.
    default_until
        Where follow-up ends unless the study says otherwise; None where it has to say.
    shifted
        Whether dates may be shifted per patient, so that calendar time means nothing.
    """

    patients: ibis.Table
    events: ibis.Table
    visits: ibis.Table
    descriptions: ibis.Table
    data_end: Callable[[], date | None]
    quality: Callable[[], Mapping[str, int]]
    periods: ibis.Table | None = None
    ancestors: ibis.Table | None = None
    default_until: Literal["data_end", "observation_end"] | None = "data_end"
    shifted: bool = False
