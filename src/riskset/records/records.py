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
        `value` (a float) and `visit_id`. The last two may be null; an unnamed system is "".
    visits
        `patient_id` and `date` of each contact that shows the patient was under observation.
    descriptions
        `system`, `code` and `description`, at most one row a code.
    data_end
        Finds the data cut, refusing one that hangs on misdated records. Gives None where the
        format has none, as with shifted dates.
    quality
        Counts what was odd in the records, by a phrase that describes it.
    periods
        `patient_id`, `start` and `end` of observation, where the format records them. A patient
        may have several.
    open_periods
        Whether some periods were still running, and so need the data cut to end them.
    ancestors
        `ancestor` and `code`, where the format has a hierarchy of codes.
    default_until
        Where follow-up ends unless the study says otherwise; None where it has to say.
    shifted
        Whether dates may be shifted per patient, so that calendar time means nothing.
    period_caution
        What a reader should know if follow-up runs for over a year, to the end of `periods`.
    aliases
        The other codes that a record answers to: in OMOP its source code and its concept's code
        in the vocabulary, in FHIR its further codings. The record stays one row of `events`, so
        it never counts twice; `events` just gains a column `alias_key`. This table has `system`,
        `code`, `description` and `key`, and a record answers to a row whose `key` equals its
        `alias_key` or its `code`. Where `needs_system` is true the code could be mistaken for
        another, so it matches only a code set that names its system. OMOP's `events` also has
        `source_value`, the code as the hospital wrote it, whose system is called "source".
    keep_case
        The static columns in which words that differ only in case are different categories.
    """

    patients: ibis.Table
    events: ibis.Table
    visits: ibis.Table
    descriptions: ibis.Table
    data_end: Callable[[], date | None]
    quality: Callable[[], Mapping[str, int]]
    periods: ibis.Table | None = None
    open_periods: bool = False
    ancestors: ibis.Table | None = None
    default_until: Literal["data_end", "observation_end"] | None = "data_end"
    shifted: bool = False
    period_caution: str = ""
    aliases: ibis.Table | None = None
    keep_case: tuple[str, ...] = ()
