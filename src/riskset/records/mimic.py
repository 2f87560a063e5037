"""The hosp module of MIMIC-IV."""

from collections.abc import Iterator

import ibis
from ibis import _

from riskset.records.common import as_events, as_sex, assemble, described
from riskset.records.quality import count_other_units, counts_of
from riskset.records.records import Records
from riskset.records.settings import RecordsSettings
from riskset.records.store import NUMBER, Store, column, null

_PATIENT, _STAY = column("integer", "subject_id"), column("integer", "hadm_id")
_ICD = {"code": column("code", "icd_code"), "version": column("integer", "icd_version")}
_DIAGNOSES, _PROCEDURES = ("ICD9", "ICD10"), ("ICD9Proc", "ICD10PCS")

# Deaths are traced for this long after a patient's last discharge.
_DAYS_TRACED = 365
_AGE_OVER_89 = 91


def read(store: Store, settings: RecordsSettings) -> Records:
    """Patients are observed from their first admission to a year after their last discharge."""
    people = store.table(
        "patients",
        patient_id=_PATIENT,
        sex=column("text", "gender"),
        age=column("integer", "anchor_age"),
        year=column("integer", "anchor_year"),
        death_date=column("time", "dod"),
    )
    stays = store.table(
        "admissions",
        patient_id=_PATIENT,
        visit_id=_STAY,
        admitted=column("time", "admittime"),
        discharged=column("time", "dischtime"),
        kind=column("text", "admission_type").optional,
        destination=column("text", "discharge_location").optional,
    )
    labs = _labs(store) if store.find("labevents") else None
    parts = [*_stay_events(stays), *_other_events(store, stays)]
    if labs is not None:
        parts.append(as_events(labs, source="measurement", system="itemid"))
    visits = ibis.union(*(part.select("patient_id", "date") for part in parts[:2]))
    traced = _.date.max().cast("timestamp") + ibis.interval(days=_DAYS_TRACED)
    periods = visits.group_by("patient_id").aggregate(start=_.date.min(), end=traced.cast("date"))

    def oddities() -> dict[str, int]:
        backwards = {"stays that end before they start": stays.discharged < stays.admitted}
        return {
            **counts_of(
                people, {"patients over 89, whose age is given as 91": people.age == _AGE_OVER_89}
            ),
            **counts_of(stays, backwards),
            **(count_other_units(labs) if labs is not None else {}),
        }

    # With this birthday, completed years are the documented anchor_age + (year - anchor_year).
    born = ibis.date((people.year - people.age).cast("int32"), 1, 1)
    return assemble(
        store,
        people.select(
            "patient_id", birth_date=born, death_date=_.death_date, sex=as_sex(people.sex)
        ),
        ibis.union(*parts),
        visits,
        _descriptions(store, stays),
        oddities=oddities,
        periods=store.settle(periods, keep=True),
        default_until="observation_end",
        shifted=True,
        period_caution="Patients were followed to a year after their last discharge. Beyond the "
        "first year, only those who were admitted again remain, so later risks are biased: "
        'set max = "1y" under [follow_up]. Outcomes other than death are seen only in hospital.',
    )


def _stay_events(stays: ibis.Table) -> Iterator[ibis.Table]:
    admission = "admission:" + stays.kind.fill_null("")
    yield as_events(stays, time=stays.admitted, source="visit", system="", code=admission)
    discharge = "discharge:" + stays.destination.fill_null("")
    yield as_events(stays, time=stays.discharged, source="discharge", system="", code=discharge)


def _other_events(store: Store, stays: ibis.Table) -> Iterator[ibis.Table]:
    if store.find("diagnoses_icd"):
        # They are assigned for billing after the stay. Any earlier date would leak.
        billed = store.table("diagnoses_icd", patient_id=_PATIENT, visit_id=_STAY, **_ICD)
        billed = billed.left_join(stays.select("visit_id", time="discharged"), "visit_id")
        yield as_events(_with_system(billed, _DIAGNOSES), source="condition")
    if store.find("procedures_icd"):
        day = column("time", "chartdate")
        done = store.table("procedures_icd", patient_id=_PATIENT, visit_id=_STAY, time=day, **_ICD)
        yield as_events(_with_system(done, _PROCEDURES), source="procedure")
    if store.find("prescriptions"):
        drugs = store.table(
            "prescriptions",
            patient_id=_PATIENT,
            visit_id=_STAY,
            time=column("time", "starttime"),
            code=column("text", "drug"),
        )
        yield as_events(drugs, source="medication", system="drug")
    if store.find("omr"):
        yield from _outpatient_results(store)


def _with_system(table: ibis.Table, systems: tuple[str, str]) -> ibis.Table:
    """PostgreSQL's copy pads the codes with spaces."""
    system = (table.version == 9).ifelse(*systems)
    return table.mutate(system=system, code=table.code.strip())


def _labs(store: Store) -> ibis.Table:
    return store.table(
        "labevents",
        patient_id=_PATIENT,
        visit_id=_STAY,
        time=column("time", "charttime"),
        code=column("code", "itemid"),
        value=column("number", "valuenum"),
        unit=column("text", "valueuom").optional,
    )


def _outpatient_results(store: Store) -> Iterator[ibis.Table]:
    """Height, weight and the like. A blood pressure of 120/80 becomes two records."""
    results = store.table(
        "omr",
        patient_id=_PATIENT,
        time=column("time", "chartdate"),
        name=column("text", "result_name"),
        text=column("text", "result_value"),
    )
    pair = results.text.contains("/").fill_null(False)
    forms = [("", ~pair, "/.*"), (" systolic", pair, "/.*"), (" diastolic", pair, ".*/")]
    for ending, applies, unwanted in forms:
        rows = results.filter(applies)
        text = rows.text.re_replace(unwanted, "")
        yield as_events(
            rows,
            source="measurement",
            system="omr",
            code=rows.name + ending,
            value=text.re_search(NUMBER).ifelse(text, None).cast("float64"),
            visit_id=null("integer"),
        )


def _descriptions(store: Store, stays: ibis.Table) -> ibis.Table:
    names = ("system", "code", "description")
    parts = [stays.limit(0).select(**dict.fromkeys(names, null("text")))]
    for name, systems in ("d_icd_diagnoses", _DIAGNOSES), ("d_icd_procedures", _PROCEDURES):
        if store.find(name):
            titles = store.table(name, description=column("text", "long_title"), **_ICD)
            parts.append(_with_system(titles, systems).select(names))
    if store.find("d_labitems"):
        items = store.table(
            "d_labitems",
            code=column("code", "itemid"),
            label=column("text", "label"),
            fluid=column("text", "fluid").optional,
        )
        label = items.label + (", " + items.fluid.lower()).fill_null("")
        parts.append(items.select(system=ibis.literal("itemid"), code=_.code, description=label))
    return store.settle(described(ibis.union(*parts)))
