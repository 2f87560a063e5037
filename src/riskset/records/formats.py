"""From the `[records]` section to `Records`."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from riskset.core.errors import InputError
from riskset.core.progress import step
from riskset.records import fhir, meds, mimic, omop, plain, synthea
from riskset.records.local import LocalStore
from riskset.records.records import Records
from riskset.records.running import querying
from riskset.records.settings import Database, RecordsSettings
from riskset.records.store import Store

_READERS: dict[str, Callable[[Any, RecordsSettings], Records]] = {
    "synthea": synthea.read,
    "table": plain.read,
    "omop": omop.read,
    "meds": meds.read,
    "fhir": fhir.read,
    "mimic": mimic.read,
}


def open_records(settings: RecordsSettings, *, spark: Any = None) -> Records:
    """Open the records that `settings` describes, on the given SparkSession if there is one."""
    if spark is not None:
        if settings.engine == "postgres":
            raise InputError('A SparkSession cannot be used with engine = "postgres".')
        settings = RecordsSettings.model_validate(
            settings.model_dump(by_alias=True) | {"engine": "spark"}
        )
    with step("Reading the records"), querying():
        records = _READERS[settings.format](_store(settings, spark), settings)
    records = replace(records, keep_case=settings.keep_case)
    shifted = records.shifted if settings.shifted_dates is None else settings.shifted_dates
    if not shifted:
        return replace(records, shifted=False)
    until = None if records.default_until == "data_end" else records.default_until
    return replace(records, shifted=True, data_end=lambda: None, default_until=until)


def _store(settings: RecordsSettings, spark: Any) -> Store:
    path = settings.path
    if path is not None and not path.exists():
        raise InputError(f"There is no folder {path}. Check path in [records].")
    if path is not None and path.is_dir() and settings.database != Database():
        raise InputError(f"[records.database] does not apply to the files in {path}. Remove it.")
    if settings.engine == "postgres":
        _require_extra("postgres", "psycopg")
        from riskset.records.postgres import PostgresStore

        return PostgresStore(settings.database)
    if settings.engine == "spark":
        _require_extra("spark", "pyspark")
        from riskset.records.spark import SparkStore

        return SparkStore(settings, spark)
    if path is None:
        raise InputError('[records.database] needs engine = "postgres" or "spark", or a path.')
    return LocalStore(settings, path)


def _require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise InputError(
            f'This engine is not installed. In a clone of riskset, run: pip install ".[{extra}]"'
        )
