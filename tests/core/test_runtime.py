import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import riskset

NUMERICAL = {"numpy", "scipy", "numba", "polars", "pandas", "pyarrow", "duckdb", "sklearn", "torch"}


def run_python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_import_and_help_load_no_numerical_library():
    output = run_python(
        "import sys, riskset\n"
        "from riskset.cli import app\n"
        "for words in ['--help'], ['run', '--help']: app(words, standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    assert "report.html" in output
    assert not NUMERICAL & set(output.splitlines()[-1].split())


def test_every_public_name_loads():
    assert all(getattr(riskset, name) is not None for name in riskset.__all__)


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is set by XDG")
def test_kernels_are_cached_when_the_install_folder_cannot_be_written(tmp_path):
    shutil.copy(Path(riskset.__file__).parent / "core" / "jit.py", tmp_path)
    (tmp_path / "module.py").write_text("from jit import kernel\n@kernel\ndef f(x): return x + 1")
    (tmp_path / "__pycache__").touch()  # A file in its place stops even root from writing there.

    def cache_hits(home):
        code = "from module import f; assert f(1) == 2; print(sum(f.stats.cache_hits.values()))"
        environment = {**os.environ, "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
        return int(run_python(code, cwd=tmp_path, env=environment))

    assert [cache_hits(tmp_path / "cache"), cache_hits(tmp_path / "cache")] == [0, 1]
    assert cache_hits(tmp_path / "__pycache__" / "nowhere") == 0
