"""From the `[records]` section to `Records`."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from riskset.core.progress import step
from riskset.records.local import LocalStore
from riskset.records.records import Records
from riskset.records.settings import RecordsSettings


def open_records(settings: RecordsSettings, *, spark: Any = None) -> Records:
    """Open the records that `settings` describes, on the given SparkSession if there is one."""
    with step("Reading the records"):
        store = LocalStore(settings, settings.path)
        module = "plain" if settings.format == "table" else settings.format
        records: Records = import_module(f"riskset.records.{module}").read(store, settings)
    shifted = records.shifted if settings.shifted_dates is None else settings.shifted_dates
    if not shifted:
        return replace(records, shifted=False)
    until = None if records.default_until == "data_end" else records.default_until
    return replace(records, shifted=True, data_end=lambda: None, default_until=until)
