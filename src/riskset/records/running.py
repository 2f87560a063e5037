"""Running queries on the records."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from riskset.core.errors import InputError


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
    except duckdb.IOException as error:
        raise InputError(
            f"A query on the records failed. {str(error).splitlines()[0]}. Check that the files "
            "are still in place, and that temp_folder has free space."
        ) from None
