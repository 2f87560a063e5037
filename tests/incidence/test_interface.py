from functools import partial

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import riskset as rs
from riskset.incidence.intervals import with_intervals
from riskset.incidence.kernels import Estimate
from riskset.incidence.status import CurrentStatus, Roles

TABLE = rs.simulate.reviewed_cohort(patients=2000, charts=300).table.with_columns(
    arm=pl.when(pl.col("z0") > 0).then(pl.lit("$high")).otherwise(pl.lit("_low")), rho=0.1
)
FIRST = pl.int_range(pl.len()) == 0


def estimate(table=TABLE, **options):
    roles = {"follow_up": "follow_up", "label": "label", "screen": "screen"}
    return rs.reviewed_incidence(table, **(roles | options))


def altered(name, value, where=FIRST):
    return TABLE.with_columns(pl.when(where).then(value).otherwise(name).alias(name))


def test_default_grid():
    found, c = estimate(), TABLE["follow_up"].to_numpy()
    margin = c.std(ddof=1) * 300**-0.25
    assert found.table.columns == ["time", "estimate", "se", "lower", "upper"]
    ends = np.quantile(c, [0.1, 0.9]) + np.array([margin, -margin])
    assert_allclose(found.table["time"], np.linspace(*ends, 100))


def test_times_keep_their_order():
    ordered, mixed = (estimate(times=times).table for times in ([6, 9], [9, 6, 9]))
    assert mixed.equals(ordered[[1, 0, 1]])


def test_frames_of_any_library_and_labels_of_any_type():
    as_flags = TABLE.cast({"label": pl.Boolean, "screen": pl.Int8})
    for data in TABLE.to_pandas(), as_flags.to_arrow(), as_flags.to_pandas():
        assert estimate(data, baseline="z0").table.equals(estimate(baseline=["z0"]).table)


def test_reviewed_screen_negatives_and_equal_probabilities_change_nothing():
    table = altered("label", 0, ~pl.col("screen"))
    assert_allclose(estimate(table, sampling_probability="rho").table, estimate().table)


def test_groups_are_estimated_apart_and_their_variances_add():
    found = estimate(by="arm", baseline=["z0", "arm"], times=[6, 9])
    high, low = (
        estimate(TABLE.filter(arm=arm), baseline=["z0"], times=[6, 9]).table for arm in found.groups
    )
    assert_allclose(found.table.drop("group"), pl.concat([high, low]))
    difference = found.differences("_low")
    assert difference["group"].to_list() == ["$high", "$high"]
    assert_allclose(difference["estimate"], high["estimate"] - low["estimate"])
    assert_allclose(difference["se"], np.hypot(high["se"], low["se"]))
    assert_allclose(difference["upper"] - difference["lower"], 3.919928 * difference["se"])
    assert_allclose(found.differences()["estimate"], -difference["estimate"])
    with pytest.raises(rs.InputError, match="reference must be one of"):
        found.differences("middle")
    with pytest.raises(rs.InputError, match="two or more groups"):
        estimate().differences()


def test_intervals_by_hand():
    """On the logit scale; stretched against the bias; and not the whole range at 0."""
    found = Estimate(np.array([0.5, 0.5, 0]), np.full(3, 0.05), 1, 1, np.array([0, 0.03, 0]))
    table = with_intervals(np.arange(3), found, 0.95)
    assert_allclose(table["lower"], [0.40324, 0.37324, 0], atol=1e-5)
    assert_allclose(table["upper"], [0.59676, 0.59676, 0.196], atol=1e-5)


def test_printing_and_plotting():
    found = estimate(by="arm")
    assert "2,000 patients" in repr(found)
    assert "300 of them reviewed" in found._repr_html_()
    ax = found.plot(Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().texts] == [r"\$high", " _low"]
    assert_allclose(ax.lines[1].get_ydata(), found.table["estimate"][100:])


def test_limits_by_hand_where_sixteen_patients_all_agree():
    """One patient in 18 is the least error, and Wilson's limit is 3.8415 / (16 + 3.8415)."""
    found = Estimate(np.array([0.0, 1.0]), np.zeros(2), 1, 1)
    table = with_intervals(np.arange(2), found, 0.95, 16)
    assert_allclose(table["se"], 1 / 18)
    assert table["upper"][0] >= 0.1936
    assert table["lower"][1] <= 1 - 0.1936
    assert with_intervals(np.arange(2), found, 0.5, 1)["upper"][0] >= 0.4549 / 1.4549


@pytest.mark.parametrize("method", ["pooled", "scornet", "ipcw", "weibull", "cox"])
@pytest.mark.filterwarnings("ignore::riskset.RisksetWarning")
def test_no_interval_closes_where_the_labels_show_no_scatter(method):
    """Twenty charts say no up to some time and yes after it, so any model fits them exactly."""
    end = np.linspace(1, 10, 400)
    label = np.where(np.arange(400) % 20 == 0, end > 5, np.nan)
    data = {"follow_up": end, "label": label, "screen": np.ones(400)}
    resamples = 5 if method == "cox" else None
    table = estimate(data, method=method, times=[1, 3, 8, 10], bootstrap=resamples).table
    assert table["se"].min() > 0.02
    assert (table["upper"] - table["lower"]).min() > 0.15  # Wilson's for 20 alike is 0.16.


@pytest.mark.parametrize("method", ["pooled", "scornet", "ipcw", "weibull"])
@pytest.mark.parametrize("screened", [False, True])
@pytest.mark.filterwarnings("ignore::riskset.RisksetWarning")
def test_one_patient_at_the_longest_follow_up_settles_nothing(method, screened):
    last = pl.col("follow_up") == pl.col("follow_up").max()
    table = TABLE.with_columns(
        follow_up=pl.when(last).then(99).otherwise("follow_up"),
        screen=pl.when(last).then(screened).otherwise("screen"),
        label=pl.when(last).then(int(screened)).otherwise("label"),
    )
    row = estimate(table, method=method, times=99).table.row(0, named=True)
    assert row["upper"] - row["lower"] > 0.75


def test_right_censored_methods_refuse_current_status():
    status, X = CurrentStatus.read(TABLE, Roles("follow_up", "label", "screen")), TABLE[["z0"]]
    models = rs.Cox, rs.FineGray, rs.CoxNet, rs.SurvivalForest, rs.SurvivalBoost, rs.AutoSurvival
    for use in (
        rs.kaplan_meier,
        rs.nelson_aalen,
        rs.cumulative_incidence,
        partial(rs.logrank, by=TABLE["arm"]),
        partial(rs.concordance, score=TABLE["z0"]),
        *(partial(model().fit, X) for model in models),
    ):
        with pytest.raises(rs.InputError, match="not CurrentStatus"):
            use(status)
    with pytest.raises(rs.InputError, match="event is missing"):
        rs.outcome(TABLE["follow_up"], TABLE["label"])


def test_follow_up_that_stops_at_the_first_code_is_refused():
    stopped = TABLE.with_columns(follow_up=pl.min_horizontal("follow_up", "code_time"))
    with pytest.raises(rs.InputError, match="Follow-up ends at the first code, 'code_time'"):
        estimate(stopped, code_times=["code_time"])


def test_an_ordinary_time_to_event_is_noticed_without_code_times():
    onset, end = np.random.default_rng(0).exponential(size=(2, 300)) * [[1], [3]]
    table = {"time": np.minimum(onset, end.clip(max=1.5)), "event": onset <= end.clip(max=1.5)}
    with pytest.warns(rs.RisksetWarning) as said:
        rs.reviewed_incidence(table, follow_up="time", label="event")
    assert "If follow-up ends at the event" in str(said[0].message)


def test_false_codes_that_mount_with_follow_up_raise_no_alarm():
    rng, n = np.random.default_rng(0), 20_000
    follow_up = rng.uniform(0.2, 10, n)
    case = (rng.random(n) < 0.08) & (rng.exponential(1, n) <= follow_up)
    screen = case | (rng.exponential(40, n) <= follow_up)
    label = np.where(screen & (rng.random(n) < 0.2), case, np.nan)
    table = {"follow_up": follow_up, "label": label, "screen": screen}
    assert_allclose(estimate(table, times=[5]).table["estimate"], 0.08, atol=0.015)


REVIEWED = pl.col("label").is_not_null()
PROBABILITY = {"sampling_probability": "rho"}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (altered("follow_up", -1), {}, "'follow_up' is negative in 1 row"),
        (altered("follow_up", None), {}, "'follow_up' is missing in 1 row"),
        (altered("follow_up", 0), {"method": "weibull"}, "0 in 1 row"),
        (altered("follow_up", 5, True), {}, "does not vary"),
        (altered("follow_up", 1, pl.col("follow_up") > 1), {}, "no stretch of time"),
        (altered("label", 2), {}, "must be 1 or 0"),
        (altered("label", 1, ~pl.col("screen")), {}, "must miss no case"),
        (altered("label", 1, REVIEWED), {}, "All 300 .* are labelled 1"),
        (altered("label", None, True), {}, "0 reviewed screen-positives"),
        (altered("label", None, pl.col("z0") > 0), {"by": "arm"}, r"in group '\$high'"),
        (altered("screen", None), {}, "'screen' is missing"),
        (altered("z0", None), {"baseline": ["z0"]}, "'z0' is missing in 1 row"),
        (altered("rho", None, REVIEWED), PROBABILITY, "missing for reviewed charts"),
        (altered("rho", 0, pl.col("screen") & ~REVIEWED), PROBABILITY, "some chance"),
        (TABLE.clear(), {"baseline": ["z0"]}, "0 reviewed"),
        (TABLE.with_columns(entry=-pl.col("follow_up")), {"baseline": ["entry"]}, "date of entry"),
        (TABLE, {"baseline": ["z1"]}, "no column 'z1'"),
        (TABLE, {"surrogates": ["label"]}, "named twice"),
        (TABLE, {"follow_up": TABLE["follow_up"]}, "by its name, as text, not as Series"),
        (TABLE, {"by": ["arm"]}, "by its name, as text, not as list"),
        (TABLE, {"random_state": -1}, "random_state must be"),
        (TABLE, {"bandwidths": 2}, "two numbers of at least"),
        (TABLE, {"by": "z0"}, "2,000 groups"),
        (TABLE, {"times": [5, 500]}, "unknown at 500"),
        (TABLE, {"times": []}, "from 1 to 2,000"),
        (TABLE, {"method": "scornett"}, "Did you mean 'scornet'"),
        (TABLE, {"method": "cox", "bandwidths": (1, 1)}, "has no bandwidths"),
        (TABLE, {"bandwidths": (1, 0)}, "two numbers of at least"),
        (TABLE, {"bootstrap": True}, "number of resamples"),
        (altered("follow_up", 3, pl.col("follow_up").is_between(3, 18)), {}, "Too few patients"),
        (TABLE, {"times": [TABLE["follow_up"].max()], "bootstrap": 9}, "Too few patients"),
    ],
)
@pytest.mark.filterwarnings("ignore:Few patients")
def test_bad_input(table, options, message):
    with pytest.raises(rs.InputError, match=message):
        estimate(table, **options)


@pytest.mark.parametrize("method", ["ipcw", "weibull"])
def test_a_comparator_takes_the_same_columns_and_says_which_it_does_without(method):
    found = estimate(method=method, code_times=["code_time"], times=8)
    assert found.table.equals(estimate(method=method, times=8).table)
    assert "does without 'code_time'" in repr(found)


def test_roles_may_be_any_collection_of_names():
    found = estimate(baseline=np.array(["z0", "rho"]), surrogates=None, times=8)
    assert found.table.equals(estimate(baseline=["z0", "rho"], times=8).table)


def test_warnings():
    with pytest.warns(rs.RisksetWarning, match="both sides of 1.0"):
        estimate(times=[1, 8])
    with pytest.warns(rs.RisksetWarning, match="effective labels"):
        estimate(bandwidths=(2, 0.05))
    noise = np.random.default_rng(0).normal(0, 5, len(TABLE))
    with pytest.warns(rs.RisksetWarning) as caught:
        estimate(TABLE.with_columns(entry=pl.col("follow_up") + noise), baseline=["entry"])
    assert "hardly ever seen" in str(caught[0].message)
