"""Small exports written on the spot, and cohorts built from a study's sections."""

import polars as pl

from riskset.cohort import CohortRules, FollowUpRules, OutcomeRules, build_cohort
from riskset.records import RecordsSettings, open_records


def write_tables(folder, **tables):
    """Write each table, given as CSV text with indented lines, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in tables.items():
        lines = (line.strip() for line in text.strip().splitlines())
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


def opened(format, path, **settings):
    return open_records(RecordsSettings(format=format, path=path, **settings))


def rows(table, *columns):
    """The rows of an Ibis table as tuples, in order."""
    frame = pl.DataFrame(table.select(columns or table.columns).to_pyarrow())
    return frame.sort(frame.columns).rows()


def cohort_of(records, index, event, cohort=None, **follow_up):
    rules = CohortRules(index=index, **(cohort or {}))
    return build_cohort(records, rules, OutcomeRules(event=event), FollowUpRules(**follow_up))
