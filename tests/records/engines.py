"""A PostgreSQL server and a Spark session of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest

PASSWORD = "only-for-this-test"

_TYPES = {pl.Int64: "bigint", pl.Float64: "numeric", pl.Date: "date", pl.Datetime: "timestamp"}


@contextmanager
def postgres_server():
    """Yield an administrator's connection, and the settings of an account that can only read."""
    psycopg = pytest.importorskip("psycopg", reason="the extra 'postgres' is not installed")
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("no PostgreSQL server is installed in /usr/lib/postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    with tempfile.TemporaryDirectory(prefix="riskset-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "admin", "-N", "-E", "UTF8", "--auth-local=trust", "--auth-host=md5")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F -c jit=off"
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        try:
            with psycopg.connect(
                host=folder, port=port, user="admin", dbname="postgres", autocommit=True
            ) as admin:
                admin.execute(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
                admin.execute("REVOKE TEMPORARY, CREATE ON DATABASE postgres FROM PUBLIC")
                admin.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
                yield (
                    admin,
                    {"host": "127.0.0.1", "port": port, "user": "reader", "name": "postgres"},
                )
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def load_postgres(admin, schema, tables):
    admin.execute(f"CREATE SCHEMA {schema}; GRANT USAGE ON SCHEMA {schema} TO reader")
    for name, frame in tables.items():
        columns = (f'"{c}" {_TYPES.get(t.base_type(), "text")}' for c, t in frame.schema.items())
        admin.execute(f"CREATE TABLE {schema}.{name} ({', '.join(columns)})")
        with admin.cursor().copy(f"COPY {schema}.{name} FROM STDIN CSV") as copy:
            copy.write(frame.write_csv(include_header=False))
        admin.execute(f"GRANT SELECT ON {schema}.{name} TO reader; ANALYZE {schema}.{name}")


@contextmanager
def spark_session(warehouse):
    sql = pytest.importorskip("pyspark.sql", reason="the extra 'spark' is not installed")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java, which is not installed")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.warehouse.dir": str(warehouse),
        # On tables this small, Spark's time goes into preparing to be fast.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.adaptive.enabled": False,
        "spark.sql.codegen.wholeStage": False,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    try:
        yield session
    finally:
        session.stop()
