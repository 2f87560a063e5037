"""The study file's `[records]` section."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from riskset.core.errors import InputError
from riskset.core.settings import Section, StudyPath
from riskset.core.table_options import TableOptions

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]


class Columns(Section):
    """`[records.columns]`: what a plain table calls each column. A list gives alternatives."""

    patient_id: Names = ()
    birth_date: Names = ()
    death_date: Names = ()
    sex: Names = ()
    time: Names = ()
    code: Names = ()
    system: Names = ()
    value: Names = ()
    visit_id: Names = ()
    source: Names = ()
    description: Names = ()


class Tables(Section):
    """`[records.tables]`: what the two plain tables are called, without a file ending."""

    patients: str = "patients"
    events: str = "events"


class Database(Section):
    """`[records.database]`: where the tables are.

    Attributes
    ----------
    host, port, user
        Of a PostgreSQL server. The password is read from the variable `PGPASSWORD`.
    name
        The PostgreSQL database or the Spark catalog.
    schema, vocabulary_schema
        The schema of the tables, and that of OMOP's vocabulary if it has its own.
    """

    model_config = ConfigDict(serialize_by_alias=True, hide_input_in_errors=True)

    host: str | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    user: str | None = None
    name: str | None = None
    table_schema: str | None = Field(default=None, alias="schema")
    vocabulary_schema: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_password(cls, given: object) -> object:
        if isinstance(given, dict) and "password" in given:
            raise InputError("Remove password, and set the variable PGPASSWORD instead.")
        return given

    @field_validator("host", "name")
    @classmethod
    def _not_an_address(cls, name: str | None) -> str | None:
        if name and any(mark in name for mark in ("://", "@", "=")):
            raise InputError("Give a plain name, not a connection string.")
        return name


class RecordsSettings(TableOptions):
    """Where the records are, and in what format. `TableOptions` apply to their files.

    Attributes
    ----------
    path
        A folder of files, or a DuckDB database file.
    columns, tables, static
        For format "table": the names in use, and which further columns of `patients` to read.
        By default those are all that are not names, addresses or identifiers.
    categories
        Those of the further columns whose numbers stand for categories.
    shifted_dates
        Whether dates are shifted per patient. By default they are in MIMIC-IV and MEDS.
    memory_limit, temp_folder
        The memory that DuckDB may use, such as "4GB", and where it spills beyond that.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    format: Literal["synthea", "table", "omop", "meds", "fhir", "mimic"]
    path: StudyPath | None = None
    columns: Columns = Columns()
    tables: Tables = Tables()
    static: Names | None = None
    categories: Names = ()
    shifted_dates: bool | None = None
    engine: Literal["duckdb", "postgres", "spark"] = "duckdb"
    database: Database = Database()
    memory_limit: str | None = Field(default=None, pattern=r"^\d+(\.\d+)? ?[MGT]i?B$")
    temp_folder: StudyPath | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.engine == "postgres" and self.database.name is None:
            raise InputError("PostgreSQL needs the name of the database in [records.database].")
        if self.path is None and self.engine == "duckdb" and self.database == Database():
            raise InputError('Say where the records are: path = "exports".')
        if self.format == "fhir" and self.engine != "duckdb":
            raise InputError('FHIR files are read by engine "duckdb" only. Remove engine.')
        if self.format != "table":
            _reject(self, ["columns", "tables", "static", "categories"], 'format "table"')
        if self.format != "omop":
            _reject(self.database, ["vocabulary_schema"], 'format "omop"')
        if self.format in ("fhir", "meds"):
            _reject(self, list(TableOptions.model_fields), "formats that people save as tables")
        if self.engine == "postgres":
            _reject(self, ["path"], "records in files")
        else:
            _reject(self.database, ["host", "port", "user"], 'engine "postgres"')
        if self.engine != "duckdb":
            local = ["memory_limit", "temp_folder", *TableOptions.model_fields]
            _reject(self, local, 'engine "duckdb"')
        return self

    def spelling(self, option: str) -> str | None:
        offered = super().spelling(option) or (option == "categories" and self.format == "table")
        return f"{option} in [records]" if offered else None


def _reject(section: Section, keys: list[str], scope: str) -> None:
    for key in keys:
        if getattr(section, key) != type(section).model_fields[key].default:
            raise InputError(f"{key} applies only to {scope}. Remove it.")
