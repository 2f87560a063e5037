"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

import riskset
from riskset.cli import app

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.filterwarnings("ignore::riskset.RisksetWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") and p != TUTORIAL], ids=lambda p: p.stem
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    from matplotlib import pyplot

    code = "\n".join(blocks(page, "python"))
    if "LSTM(" in code:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(compile(code, page.name, "exec"), names)
    pyplot.close("all")
    modules = [getattr(value, "__module__", None) or repr(value) for value in names.values()]
    assert any("riskset" in module for module in modules)


def test_the_tutorial_can_be_followed_to_the_letter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in blocks(TUTORIAL, r"(\w+)"):
        if language == "python":
            exec(text, names)
        elif language == "toml":
            with Path(text.split()[1]).open("a") as file:  # The first comment names the file.
                file.write(text)
        else:
            done = CliRunner().invoke(app, shlex.split(text)[1:])
            assert done.exit_code == 0, done.output
    results = json.loads(Path("results/results.json").read_text("utf-8"))
    assert {"incidence", "association", "prediction"} <= results.keys()
    assert Path("risks.csv").read_text().count("\n") > 500


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_study_files_are_toml(page):
    links = re.findall(r"\]\((?!http|#)([^)#\s]+)[^)]*\)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert all(tomllib.loads(block) for block in blocks(page, "toml"))


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    names = [*riskset.__all__, *riskset.simulate.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []
