import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def test_data():
    """The folder of public exports and tables with known answers."""
    folder = os.environ.get("RISKSET_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("RISKSET_TEST_DATA does not name a folder")
    return Path(folder)


@pytest.fixture(scope="session")
def expected(test_data):
    """R's answers on the classic tables."""
    return json.loads((test_data / "classic" / "expected.json").read_text())["entries"]
