"""Running queries on the records."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from riskset.core.errors import InputError

_ON_SPARK = "Check that the tables are whole and still in place. Spark's log says more."
_REMEDIES = {
    "duckdb": "Check that the files are whole and still in place, and that temp_folder has room.",
    "psycopg": "Check the connection, the tables, and this account's rights and time limit.",
    "pyspark": _ON_SPARK,
    "py4j": _ON_SPARK,
}


@contextmanager
def querying() -> Iterator[None]:
    """Explain the failures that a user can mend. Lazy tables meet them long after opening."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise InputError(
            "A query on the records ran out of room. Raise memory_limit in [records], or set "
            "temp_folder to a disk with more free space."
        ) from None
    except Exception as error:
        # By the client library's name, since importing it needs an extra.
        libraries = (kind.__module__.partition(".")[0].lstrip("_") for kind in type(error).__mro__)
        remedy = next((_REMEDIES[name] for name in libraries if name in _REMEDIES), None)
        if remedy is None:
            raise
        # Not chained, and one line only: the rest holds the query, and may hold a patient's row.
        from_spark = re.search(r"\[[A-Z_.]{4,}\] .*", str(error))  # Deep in Java's stack trace.
        cause = (from_spark[0] if from_spark else str(error).partition("\n")[0]).rstrip(".")
        raise InputError(f"A query on the records failed: {cause}. {remedy}") from None
