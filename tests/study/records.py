"""Small simulated records, and a study of them."""

import functools

import riskset as rs

HEART_FAILURE = {
    "records": {"format": "table", "path": "."},
    "cohort": {"index": {"codes": ["I10"]}},
    "outcome": {"event": {"codes": ["I50*"]}},
}
DRUGS = {"amlodipine": {"codes": ["17767"]}, "lisinopril": {"codes": ["29046"]}}

simulated = functools.cache(rs.simulate.records)


def study_of(folder, patients=800, **sections):
    simulated(patients).write(folder)
    return rs.Study.from_dict(HEART_FAILURE | sections, folder)
