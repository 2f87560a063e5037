import numpy as np
import pytest
from scipy import stats

import riskset as rs
from riskset.association import priors
from riskset.association.accuracy import JointPrior, point
from tests.association.cohorts import cohort, fit, values


def moments(prior):
    nodes = JointPrior.independent(prior, point(1)).nodes
    return nodes.mean[0], nodes.covariance[0, 0] ** 0.5


@pytest.mark.parametrize(
    ("m", "s", "sd", "mode"),
    [(0.67, 0.6, 0.063, 0.851), (0.73, 0.8, 0.075, 0.899), (0.5, 1.2, 0.118, 0.75)],
)
def test_the_papers_priors_peak_where_it_says(m, s, sd, mode):
    prior, grid = priors.scaled_logit_normal(m, s), np.linspace(0.501, 0.999, 499)
    assert moments(prior)[1] == pytest.approx(sd, abs=1e-3)
    assert grid[prior.log_density(grid).argmax()] == pytest.approx(mode, abs=1.1e-3)


def test_reports_give_their_mean_and_a_wider_spread():
    assert moments(priors.reported([0.7, 0.8, 0.9])) == pytest.approx(
        (0.8, 0.1 * (4 / 3) ** 0.5), rel=1e-5
    )


def test_an_interval_holds_95_percent():
    prior = JointPrior.independent(priors.interval(0.78, 0.93), point(1))
    assert [prior.share(prior.above(v, 0).nodes) for v in (0.78, 0.93)] == pytest.approx(
        [0.975, 0.025], abs=1e-5
    )


def test_one_prior_given_in_five_ways():
    sensitivity, specificity = stats.beta(81, 21), stats.beta(96, 6)
    ways = [
        {"sensitivity": priors.beta(81, 21), "specificity": priors.beta(96, 6)},
        {"sensitivity": "beta(81, 21)", "specificity": " beta(a=96, b=6)"},
        {"sensitivity": sensitivity, "specificity": specificity},
        {"accuracy": "validation(tp=80, fn=20, tn=95, fp=5, sampled_by=truth)"},
        {"accuracy": priors.joint(lambda a, b: sensitivity.logpdf(a) + specificity.logpdf(b) + 7)},
    ]
    first, *others = (values(fit(cohort(300), **way)) for way in ways)
    np.testing.assert_allclose(others, [first] * 4, atol=1e-6)


def test_a_table_sampled_by_flag_is_converted_through_the_flagged_share():
    """A tenth are flagged. Of 1,000 patients 80 are found, 20 wrongly flagged and 45 missed."""
    prior = priors.validation(
        tp=8_000, fp=2_000, fn=500, tn=9_500, sampled_by="flag", flagged=10**5, patients=10**6
    )
    np.testing.assert_allclose(prior.nodes.mean, [80 / 125, 855 / 875], atol=5e-4)
    assert priors.parse(prior.name).name == prior.name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("85", "neither a proportion"),
        ("85%", "not a prior"),
        ("True", "neither a proportion"),
        ("bta(8, 2)", "Did you mean 'beta'"),
        ("beta(8)", "missing a required argument"),
        ("beta(8, 'two')", "finite numbers"),
        ("beta(8, 1 + 1)", "not a prior"),
        ("beta(8, 0.1)", "0.5 or more"),
        ("uniform(70, 90)", "not percentages"),
        ("uniform(0.9, 0.7)", "lo < hi"),
        ("interval(0.9, 1)", "use beta"),
        ("reported(0.8)", "two or more"),
        ("scaled_logit_normal(0.5, 20)", "cannot be integrated"),
        ("validation(tp=1, fp=1, fn=1, tn=1)", "sampled_by"),
        ("validation(tp=1, fp=1, fn=1, tn=1, sampled_by=flag)", "flagged= and patients="),
        ("validation(tp=1.5, fp=1, fn=1, tn=1, sampled_by=truth)", "count for tp"),
        (
            "validation(tp=9, fp=1, fn=0, tn=0, sampled_by=flag, flagged=20, patients=90)",
            "needs a prior",
        ),
        ("validation(tp=9, fp=1, fn=1, tn=9, sampled_by=random)", "Give it as accuracy"),
    ],
)
def test_a_bad_prior_is_explained(text, message):
    with pytest.raises(rs.InputError, match=f"^sensitivity: .*{message}"):
        fit(cohort(50), sensitivity=text, specificity=0.9)


@pytest.mark.parametrize(
    "given", [stats.norm(85, 5), stats.beta, stats.binom(1, 0.8), (0.7, 0.9), np.nan]
)
def test_other_objects_are_refused(given):
    with pytest.raises(rs.InputError, match="sensitivity"):
        fit(cohort(50), sensitivity=given, specificity=0.9)
