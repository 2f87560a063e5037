"""The steps that the readers share, from a format's own tables to `Records`."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import ibis

from riskset.core.errors import InputError, plural
from riskset.records.data_cut import Calendar
from riskset.records.quality import count_oddities, counts_of
from riskset.records.records import Records
from riskset.records.store import Store, null

SYSTEMS = {
    "http://snomed.info/sct": "SNOMED",
    "SNOMED-CT": "SNOMED",
    "http://loinc.org": "LOINC",
    "http://www.nlm.nih.gov/research/umls/rxnorm": "RxNorm",
    "http://hl7.org/fhir/sid/cvx": "CVX",
    "http://hl7.org/fhir/sid/ndc": "NDC",
    "http://hl7.org/fhir/sid/icd-9-cm": "ICD9",
    "http://hl7.org/fhir/sid/icd-10": "ICD10",
    "http://hl7.org/fhir/sid/icd-10-cm": "ICD10",
    "http://www.cms.gov/Medicare/Coding/ICD10": "ICD10PCS",
    "http://www.ama-assn.org/go/cpt": "CPT4",
    "http://www.whocc.no/atc": "ATC",
    "ICD9CM": "ICD9",
    "ICD10CM": "ICD10",
}
"""One short name for each vocabulary, whatever a format calls it."""


def short_system(system: ibis.Value) -> ibis.Value:
    """The short name of a vocabulary; an unknown one keeps its own."""
    return system.cases(*SYSTEMS.items(), else_=system)


def as_sex(written: ibis.Value) -> ibis.Value:
    """The letter F or M, or null for anything else."""
    word = written.cast("string").lower()
    return ibis.cases(
        (word.isin(["f", "female", "woman"]), "F"), (word.isin(["m", "male", "man"]), "M")
    )


def as_events(table: ibis.Table, *extra: str, **columns: Any) -> ibis.Table:
    """The columns of `events` and any `extra`, taken from `columns` or else from the table.

    By default the date is that of `time`, and the value null. Text stands for a constant.
    """
    found = {name: table[name] for name in table.columns} | {
        name: ibis.literal(value) if isinstance(value, str) else value
        for name, value in columns.items()
    }
    return table.select(
        patient_id=found["patient_id"],
        date=found.get("date", found["time"]).cast("date"),
        time=found["time"],
        source=found["source"],
        system=found["system"],
        code=found["code"],
        value=found.get("value", null("number")),
        visit_id=found["visit_id"],
        **{name: found[name] for name in extra},
    )


def described(table: ibis.Table) -> ibis.Table:
    """One description for each `system` and `code` of a table that has any."""
    named = table.filter(table.code.notnull(), table.description.notnull())
    return named.group_by("system", "code").aggregate(description=named.description.min())


def assemble(
    store: Store,
    patients: ibis.Table,
    events: ibis.Table,
    visits: ibis.Table,
    descriptions: ibis.Table,
    *,
    oddities: Callable[[], Mapping[str, int]] = dict,
    cut_from: ibis.Table | None = None,
    **rest: Any,
) -> Records:
    """Check the patients, set aside what cannot be placed in time, and count what is odd.

    `patients` may hold its dates as timestamps, and `visits` has `patient_id` and `date`. The
    data cut is the last `date` in `cut_from`, or by default in `visits`.
    """
    patients = patients.cast({"birth_date": "date", "death_date": "date"})
    # Warehouses write 9999-12-31 for what has not happened yet.
    died = (patients.death_date.year() < 9999).ifelse(patients.death_date, ibis.null("date"))
    patients = store.settle(patients.mutate(death_date=died), keep=True)
    _check_patients(patients, store.place)
    events = store.settle(events)
    visits = visits.select("patient_id", date=visits.date.cast("date"))
    visits = store.settle(visits.filter(visits.date.notnull()))

    @cache
    def quality() -> Mapping[str, int]:
        counts = {**count_oddities(patients, events), **store.counts, **oddities()}
        return {phrase: count for phrase, count in counts.items() if count}

    dated = visits if cut_from is None else cut_from.filter(cut_from.date.notnull())
    return Records(
        patients=patients,
        events=store.settle(events.filter(events.date.notnull(), events.code.notnull())),
        visits=visits,
        descriptions=descriptions,
        data_end=cache(lambda: Calendar.of(dated).cut()),
        quality=quality,
        **rest,
    )


def _check_patients(patients: ibis.Table, place: str) -> None:
    ids = patients.patient_id
    found = counts_of(
        patients,
        {
            "all": patients.count(),
            "ids": ids.count(),
            "once": ids.nunique(),
            # By year, since an infant may die before a birthday that was filled in.
            "unborn": patients.death_date.year() < patients.birth_date.year(),
        },
    )
    if not found["all"]:
        raise InputError(f"{place} holds no patients. Check the path and the format.")
    if nameless := found["all"] - found["ids"]:
        raise InputError(
            f"The patients in {place} have no id in {plural(nameless, 'row')}. "
            "Fill in or remove those rows."
        )
    if repeats := found["ids"] - found["once"]:
        raise InputError(
            f"The patients in {place} repeat an earlier id in {plural(repeats, 'row')}. "
            "Keep one row for each patient."
        )
    if found["unborn"] >= max(5, found["all"] / 100):  # Too many for slips of the hand.
        raise InputError(
            f"In {place}, {found['unborn']:,} patients die before they are born. If a date such "
            "as 1900-01-01 stands for the living, they would be left out as dead: empty those "
            "cells, or list it as missing in [records]. Otherwise check the birth dates."
        )
