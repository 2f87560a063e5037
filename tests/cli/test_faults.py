"""A wrong path, a full disk or a kill costs neither earlier results nor the user's data."""

import errno
import io
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from riskset import InputError
from riskset.core.export import check_not_data, write_table
from tests.cli.test_study import riskset

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and file modes")

COMMANDS = [
    "demo",
    "run absent.toml",
    "cohort absent.toml",
    "review absent.toml --charts 10",
    "predict absent.riskset absent.csv",
    "compare absent.csv --time t --event e --horizon 1",
    "incidence absent.csv --follow-up t --label y",
    "association absent.csv --outcome y --predictors x",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_path_that_cannot_be_written_is_refused_before_the_work(tmp_path, command):
    (tmp_path / "file").touch()
    done = riskset(*command.split(), "--out", tmp_path / "file" / "out.csv")
    assert done.exit_code == 2
    assert "is a file, where a folder is needed" in done.stderr
    assert riskset(*command.split(), "--out", tmp_path / ("x" * 300) / "out.csv").exit_code == 2


@pytest.mark.parametrize("command", COMMANDS[2:5])
def test_a_table_is_not_written_over_a_folder_or_the_users_data(tmp_path, command):
    (tmp_path / "folder.csv").mkdir()
    assert "is a folder" in riskset(*command.split(), "--out", tmp_path / "folder.csv").stderr
    events = tmp_path / "events.csv"
    events.write_text("patient_id,time,code\n1,2020-01-01,I10\n")
    assert "which is kept" in riskset(*command.split(), "--out", events).stderr


@pytest.mark.parametrize("name", ["risks.csv", "risks.parquet"])
def test_only_a_cohort_or_risks_are_written_over(tmp_path, name):
    def check(header):
        write_table(pl.DataFrame(dict.fromkeys(["id", *header.split()], (1,))), tmp_path / name)
        check_not_data(tmp_path / name)

    for ours in "risk", "index_date risk_1y risk_2.5y", "index_date entry time event reason":
        check(ours)
    for theirs in "time event", "risk_score", "risk notes", "index_date":
        with pytest.raises(InputError, match="another table"):
            check(theirs)


@pytest.mark.parametrize("name", ["cohort.csv", "cohort.parquet"])
def test_a_full_disk_is_bad_input_and_leaves_the_earlier_file(tmp_path, name, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, content):
            raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / name).write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_: FullDisk())
        with pytest.raises(InputError, match="No space left"):
            write_table(pl.DataFrame({"id": ["a"]}), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@posix
def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "cohort.csv").touch(0o600)
    write_table(pl.DataFrame({"id": ["a"]}), tmp_path / "cohort.csv")
    assert (tmp_path / "cohort.csv").stat().st_mode & 0o777 == 0o600


KILLED_WHILE_WRITING = """
import signal, sys
from riskset import cli
from riskset.core.files import replacing

@cli.app.command()
def write(path: str, number: int):
    with replacing(path) as draft:
        draft.write_text("half")
        signal.raise_signal(number)

cli.main()
"""


@posix
def test_a_kill_leaves_the_earlier_file_and_no_scratch(tmp_path):
    target = tmp_path / "table.csv"
    target.write_text("earlier")
    words = ["-c", KILLED_WHILE_WRITING, "write", target, str(int(signal.SIGTERM))]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (143, "")
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "earlier"
