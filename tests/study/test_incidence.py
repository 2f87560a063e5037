import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import riskset as rs
from benchmarks.accuracy import incidence_deaths
from riskset.cli import app
from riskset.cohort import CodeSet, OutcomeRules
from riskset.report import render
from riskset.simulate.ehr import records
from riskset.study.incidence.findings import CorrectedIncidence
from riskset.study.incidence.from_study import correct_incidence
from riskset.study.incidence.settings import IncidenceSettings
from riskset.study.results import Results
from riskset.study.review.cohort import (
    ReviewCohort,
    check_entry,
    fixed_windows,
    potential_follow_up,
)
from riskset.study.review.draw import draw_sheet
from riskset.study.sharing.disclosure import Disclosure
from tests.cohort.inline import cohort_of, records_of

STUDY = """
records = { format = "table", path = "records" }
cohort = { index = { codes = ["I10"] }, min_age = 18 }
outcome = { event = { codes = ["I50*"] }, prevalent = "keep" }
"""
WIDE = {"codes": ["R06.0"]}  # Every simulated case is breathless at onset.


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, simulated = tmp_path_factory.mktemp("study"), records(6000)
    simulated.write(folder / "records")
    (folder / "study.toml").write_text(STUDY)
    data = rs.Study.from_file(folder / "study.toml").data
    patients = data.cohort.table.with_columns(
        onset=data.cohort.align(simulated.truth)["heart_failure"]
    )
    return SimpleNamespace(folder=folder, data=data, patients=patients)


def answered(sheet, world):
    """Simulate a faultless reviewer."""
    ends = pl.col("window").str.split(" to ").list.eval(pl.element().str.to_date())
    inside = pl.col("onset").is_between(ends.list.first(), ends.list.last()).fill_null(False)
    joined = sheet.join(world.patients["patient_id", "onset"], "patient_id", maintain_order="left")
    return joined.with_columns(had_event=inside).drop("onset")


def reviewed(world, path, screen_negatives=None, **keys):
    settings = IncidenceSettings(reviews=path, **keys)
    answered(draw_sheet(world.data, 400, settings, None, None, screen_negatives), world).write_csv(
        path
    )
    return settings


def errors(world, table, origin="index_date"):
    end, onset = pl.col("observation_end"), pl.col("onset")
    y = world.patients.select(
        time=(pl.min_horizontal(onset, end) - pl.col(origin)).dt.total_days(),
        event=pl.when(onset <= end).then(1).when(pl.col("death_date") <= end).then(2).otherwise(0),
    )
    return table["estimate"] - rs.cumulative_incidence(rs.outcome(*y)).at(table["time"])["estimate"]


@pytest.fixture(scope="module")
def wide(world):
    return reviewed(world, world.folder / "wide.csv", screen=WIDE)


@pytest.fixture(scope="module")
def corrected(world, wide):
    return correct_incidence(world.data, wide)


def test_the_corrected_curve_is_nearer_the_truth_than_the_codes(world, corrected):
    table = corrected.curve.table
    coded = rs.cumulative_incidence(corrected.coded).at(table["time"])
    assert errors(world, table).abs().mean() < 0.5 * errors(world, coded).abs().mean()


def test_reviewed_screen_negatives_restore_the_cases_that_a_screen_misses(world, tmp_path):
    narrow = correct_incidence(world.data, reviewed(world, tmp_path / "a.csv", 0))
    checked = correct_incidence(world.data, reviewed(world, tmp_path / "b.csv", 1500))
    assert errors(world, narrow.curve.table).mean() < -0.04
    assert abs(errors(world, checked.curve.table).mean()) < 0.02
    assert narrow.screen_negatives == (0, 0)
    assert checked.screen_negatives[0] == 1500


def test_without_a_stated_screen_a_third_of_the_charts_are_uncoded(world):
    sheet = draw_sheet(world.data, 300, None, None)
    assert (len(sheet), sheet["screen"].sum()) == (300, 200)
    with pytest.raises(rs.InputError, match="needs 4,000 screen-positives and 2,000 screen-neg"):
        draw_sheet(world.data, 6000, None, None)


def test_a_good_score_narrows_the_interval(world, wide, corrected, tmp_path):
    score = (pl.col("onset") <= pl.col("observation_end")).fill_null(False) * 0.9
    world.patients.select("patient_id", score=score)[5:].write_csv(tmp_path / "scores.csv")
    with_scores = wide.model_copy(update={"scores": tmp_path / "scores.csv"})
    scored = correct_incidence(world.data, with_scores)
    assert scored.curve.table["se"].mean() < corrected.curve.table["se"].mean()
    (tmp_path / "scores.csv").write_text("patient_id,score\na,1\na,2\n")
    with pytest.raises(rs.InputError, match=r"repeated in 2 rows \(rows 2, 3"):
        correct_incidence(world.data, with_scores)


def test_age_as_the_clock_by_group(world, tmp_path):
    settings = reviewed(world, tmp_path / "age.csv", screen=WIDE, clock="age", by="sex")
    found = correct_incidence(world.data, settings)
    shared = found.shareable(Disclosure())
    assert found.curve.groups == ["F", "M"]
    assert shared["axis"]["label"] == "Age in years"
    assert 40 < found.curve.table["time"].min() / 365.25 < 70
    assert len(shared["differences"]) == len(shared["axis"]["ticks"]) > 0
    excluding = replace(world.data, outcome_rules=OutcomeRules(event={"codes": ["I50*"]}))
    with pytest.raises(rs.InputError, match='prevalent = "keep"'):
        correct_incidence(excluding, settings)


def test_a_sheet_cannot_outlive_its_screen(world, wide):
    with pytest.raises(rs.InputError, match="screen has changed"):
        correct_incidence(world.data, wide.model_copy(update={"screen": None}))
    with pytest.raises(rs.InputError, match="riskset review"):
        correct_incidence(world.data, IncidenceSettings())


def test_an_association_adds_a_question_and_screen_negatives(world):
    both = draw_sheet(world.data, 100, IncidenceSettings(), 730.5)
    alone = draw_sheet(world.data, 100, None, 730.5)
    assert both.columns[2:6] == ["window", "had_event", "fixed_window", "had_event_by_fixed_date"]
    assert alone.columns[2:5] == ["fixed_window", "had_event_by_fixed_date", "notes"]
    size, positives = alone["cohort_size", "screen_positives"].row(0)
    parts = alone.group_by("screen").agg(pl.len(), (1 / pl.col("sampling_probability")).sum())
    assert_allclose(parts.sort("screen"), [(0, 50, size - positives), (1, 100, positives)], 1e-5)
    assert 0 < both["screen"][:50].sum() < 50


def test_the_fixed_window_stops_with_observation_or_a_competing_event():
    events = records_of([("a", 0, "IN"), ("b", 0, "IN"), ("b", 5, "RIVAL"), ("b", 9, "OUT")])
    rules = OutcomeRules(event={"codes": ["OUT"]}, competing={"rival": {"codes": ["RIVAL"]}})
    data = SimpleNamespace(records=events, cohort=cohort_of(events), outcome_rules=rules)
    for horizon, last in (10, "2010-01-11"), (5000, "2012-09-27"):
        expected = [f"2010-01-02 to {last}", "2010-01-02 to 2010-01-06"]
        assert fixed_windows(data, horizon).to_list() == expected


def test_what_is_shared(world, corrected, tmp_path):
    truth = [{"time": 0, "estimate": 0}, {"time": 3000, "estimate": 0.3}]
    Results("Title", {"incidence": corrected}, truth={"incidence": truth}).write(tmp_path)
    page, text = ((tmp_path / name).read_text() for name in ("report.html", "results.json"))
    assert all(words in page for words in ("From chart review", "From first codes", "Truth"))
    assert "P00" not in text
    times = [point["time"] for point in json.loads(text)["incidence"]["groups"][0]["points"]]
    steps = np.diff(np.sort(corrected.case_follow_up).searchsorted([-1, *times, 1e9], "right"))
    assert len(times) > 10
    assert not Disclosure().is_small(*steps)


def test_a_small_number_of_cases_hides_the_count_and_the_curve(corrected):
    (group,) = corrected.shareable(Disclosure(min_count=399))["groups"]
    assert (group["reviewed"], group["cases"], len(group["points"])) == (400, None, 0)


def test_a_hidden_number_of_charts_does_not_follow_from_their_weights():
    cohort = rs.simulate.reviewed_cohort(patients=400, charts=0).table
    label = pl.when(pl.col("screen") & (pl.int_range(pl.len()).over("screen") >= 3)).then("status")
    roles = {"follow_up": "follow_up", "label": "label", "screen": "screen"}
    curve = rs.reviewed_incidence(cohort.with_columns(label=label), **roles, method="weibull")
    (group,) = CorrectedIncidence(curve, np.arange(20.0), None).shareable(Disclosure())["groups"]
    assert group["screened"] == cohort["screen"].sum()
    assert [group[name] for name in ("reviewed", "effective_labels", "largest_weight")] == [
        None
    ] * 3


def test_an_estimate_that_rests_on_a_few_charts_is_not_shared(corrected):
    thin = pl.when(pl.col("time") > 2000).then(4.0).otherwise("effective_labels")
    diagnostics = corrected.curve.diagnostics.with_columns(effective_labels=thin)
    sparse = replace(corrected, curve=replace(corrected.curve, diagnostics=diagnostics))
    full, cut = (
        part.shareable(Disclosure())["groups"][0]["points"] for part in (corrected, sparse)
    )
    assert 0 < cut["time"].max() < 2050 < full["time"].max()


def test_screen_negatives_do_not_give_away_a_few_screen_positives(corrected):
    reviewed, cases = corrected.curve.sample["reviewed", "cases"].row(0)
    for false_alarms, shown in (5, 10), (4, None):
        negatives = reviewed - cases - false_alarms + 10
        found = replace(corrected, screen_negatives=(negatives, 10)).shareable(Disclosure())
        assert found["screen_negatives"]["cases"] == shown


def review_cohort(events, rules=None, clock="index", **options):
    found = records_of(events, **options)
    rules = {"event": {"codes": ["OUT"]}} | (rules or {})
    cohort = cohort_of(found, outcome=rules)
    data = SimpleNamespace(
        records=found, cohort=cohort, outcome_rules=OutcomeRules(**rules), seed=0
    )
    return ReviewCohort.of(data, CodeSet(codes=["HINT"]), clock).table


def test_windows_follow_up_and_screen_by_hand():
    events = [(i, 100, "IN") for i in "abcde"] + [
        ("a", 150, "OUT"), ("a", 160, "OUT"),  # A code does not end follow-up.
        ("b", 300, "HINT"),  # Dies on day 400, and keeps follow-up to the cut.
        ("c", 200, "RIVAL"), ("c", 250, "OUT"),  # The code comes after a competing event.
        ("d", 100, "HINT"), ("e", 1001, "OUT"),  # Just outside the window.
    ]  # fmt: skip
    table = review_cohort(events, {"competing": {"codes": ["RIVAL"]}}, deaths={"b": 400})
    assert table["follow_up"].to_list() == [900] * 5
    assert table["screen"].to_list() == [True, True, False, False, False]
    assert table["(first outcome code)"].to_list() == [50, None, None, None, None]
    assert table["(outcome codes)"][0] == pytest.approx(np.log(3))
    ends = "2012-09-27", "2011-02-05", "2010-07-20"
    assert table["window"][:3].to_list() == [f"2010-04-12 to {end}" for end in ends]


def test_the_age_clock_runs_from_birth():
    events = [("a", 100, "IN"), ("a", 50, "OUT"), ("a", 60, "HINT")]
    row = review_cohort(events, {"prevalent": "keep"}, "age").row(0, named=True)
    assert (row["follow_up"], row["(first outcome code)"]) == (21915 + 1000, 21915 + 50)
    assert row["window"] == "1950-01-01 to 2012-09-27"


def test_an_outcome_with_death_and_late_entry_are_refused():
    events = [("a", 100, "IN"), ("a", 500, "OUT")]
    with pytest.raises(rs.InputError, match="includes death"):
        review_cohort(events, {"or_death": True})
    late = cohort_of(records_of(events, periods=[("a", 200, 900)]))
    with pytest.raises(rs.InputError, match="1 patient entered later"):
        check_entry(SimpleNamespace(cohort=late), IncidenceSettings())


def test_a_period_closed_by_death_takes_the_end_of_someone_observed_for_longer():
    events = [(i, 0, "IN") for i in "abc"] + [("a", 5, "OUT")]
    periods = [("a", 0, 100), ("b", 0, 700), ("c", 0, 300)]
    cohort = cohort_of(records_of(events, periods=periods, deaths={"c": 300}))
    days, drawn = potential_follow_up(cohort, np.random.default_rng(0))
    assert (days.tolist(), drawn) == ([100, 700, 700], 1)


@pytest.mark.parametrize("losses", [False, True])
def test_potential_follow_up_is_unbiased_where_stopping_at_death_is_not(losses):
    bias = incidence_deaths.bias(10, losses)
    assert np.abs(bias["potential"]).max() < 0.02  # Three standard errors.
    assert bias["stop at death"].max() > 0.08


def invoke(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_the_review_loop_on_the_command_line(world, tmp_path):
    study, sheet = world.folder / "loop.toml", world.folder / "loop.csv"
    study.write_text(STUDY + '[incidence]\nreviews = "loop.csv"\n')
    draw = "review", study, "--charts", 150, "--out", sheet
    assert "Drew 100 of" in invoke(*draw).output
    answered(pl.read_csv(sheet), world).write_csv(sheet)
    again = invoke(*draw)
    assert again.exit_code == 2
    assert "holds answers" in again.output
    assert invoke("run", study, "--out", tmp_path).exit_code == 0
    shared = json.loads((tmp_path / "results.json").read_text())
    assert shared["incidence"]["groups"][0]["reviewed"] == 150
    assert shared["incidence"]["coded"] == shared["curves"]["curves"][0]["points"]


def test_a_ready_table_on_the_command_line(tmp_path):
    table = rs.simulate.reviewed_cohort(patients=3000, charts=300).table
    table = table.with_columns(arm=np.resize(["<b>a</b>", "b"], 3000))
    words = pl.col("label").replace_strict({1: "Yes", 0: "no"}, default=None)
    table.with_columns(words).write_csv(tmp_path / "t.csv")
    roles = {"follow_up": "follow_up", "label": "label", "screen": "screen", "by": "arm"}
    command = ["incidence", tmp_path / "t.csv", "--out", tmp_path, "--code-times", "code_time"]
    command += [f"--{role.replace('_', '-')}={name}" for role, name in roles.items()]
    assert invoke(*command, "--times", "6.5,11").exit_code == 0
    shared = json.loads((tmp_path / "results.json").read_text())["incidence"]
    exact = rs.reviewed_incidence(table, **roles, code_times=["code_time"], times=[6.5, 11]).table
    points = [point["estimate"] for group in shared["groups"] for point in group["points"]]
    assert_allclose(points, exact["estimate"], 1e-8)
    assert "<b>a</b>" not in (tmp_path / "report.html").read_text()
    assert invoke(*command, "--times", "soon").exit_code == 2


def test_the_report_does_not_round_steps_of_follow_up_to_whole_years():
    rng = np.random.default_rng(0)
    days, onset = rng.choice([548, 1278, 2009], 600), rng.exponential(2000, 600)
    table = {"days": days, "case": onset <= days}
    curve = rs.reviewed_incidence(table, follow_up="days", label="case")
    coded = rs.outcome(np.minimum(onset, days), onset <= days)
    found = CorrectedIncidence(curve, days[onset <= days], coded, "index")
    page = render(Results("Waves", {"incidence": found}).shareable())
    assert all(f"<td>{years}</td>" in page for years in (1.5, 3.5, 5.5))
