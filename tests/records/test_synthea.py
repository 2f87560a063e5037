from datetime import date

from tests.records.studies import opened, rows, write_tables

OLD = {
    "patients": """
        ID,BIRTHDATE,DEATHDATE,SSN,FIRST,LAST,MARITAL,RACE,ETHNICITY,GENDER,ADDRESS
        a,1950-01-01,2015-03-01,999-1,Ann,Doe,M,white,irish,F,1 High Street
    """,
    "encounters": """
        ID,DATE,PATIENT,CODE,DESCRIPTION
        e1,2014-02-03,a,185349003,Outpatient Encounter
        e2,2015-03-08,a,308646001,Death Certification
    """,
    "immunizations": "DATE,PATIENT,ENCOUNTER,CODE,DESCRIPTION\n2014-02-03,a,e1,03,MMR",
    "conditions": "START,STOP,PATIENT,ENCOUNTER,CODE,DESCRIPTION",
}
NEW = {
    "patients": "Id,BIRTHDATE,DEATHDATE,GENDER,INCOME\na,1950-01-01,,M,20000",
    "encounters": "Id,START,STOP,PATIENT,CODE\ne1,2024-02-03T23:50:00Z,2024-02-04T00:10:00Z,a,1",
    "conditions": """
        START,STOP,PATIENT,ENCOUNTER,SYSTEM,CODE,DESCRIPTION
        2024-02-03,2024-02-02,a,e1,http://snomed.info/sct,10939881000119105,Unhealthy drinking
        2024-02-03,,a,e1,ICD10,E11.0,Diabetes
    """,
    "observations": """
        DATE,PATIENT,ENCOUNTER,CODE,DESCRIPTION,VALUE,UNITS,TYPE
        2024-02-03T23:50:00Z,a,e1,8302-2,Body Height,170.125,cm,numeric
        2024-02-03T23:50:00Z,a,e1,72166-2,Smoking,Never smoked,,text
        2024-06-01T00:00:00Z,a,,QALY,QALY,60,a,numeric
    """,
}


def test_the_2017_layout(tmp_path):
    records = opened("synthea", write_tables(tmp_path, **OLD))
    assert rows(records.patients) == [
        ("a", date(1950, 1, 1), date(2015, 3, 1), "F", "white", "irish")
    ]
    assert rows(records.events, "source", "system", "code", "visit_id") == [
        ("immunization", "CVX", "03", "e1"),
        ("visit", "SNOMED", "185349003", "e1"),
    ]
    assert rows(records.visits) == [("a", date(2014, 2, 3))]
    assert records.data_end() == date(2014, 2, 3)
    assert records.quality() == {"death certifications, not counted as visits": 1}


def test_the_current_layout(tmp_path):
    records = opened("synthea", write_tables(tmp_path, **NEW))
    assert rows(records.events, "system", "code", "value") == [
        ("ICD10", "E11.0", None),
        ("LOINC", "72166-2", None),
        ("LOINC", "8302-2", 170.125),
        ("SNOMED", "1", None),
        ("SNOMED", "10939881000119105", None),
    ]
    assert set(rows(records.events, "date")) == {(date(2024, 2, 3),)}
    assert ("ICD10", "E11.0", "Diabetes") in rows(records.descriptions)
    assert records.quality() == {
        "values that are not numbers, read as records without a value": 1,
        "simulation scores (QALY, DALY, QOLS), left out": 1,
        "records that stop before they start": 1,
    }
