import numpy as np
import pytest
from scipy.special import betaln, expit

from riskset.association import priors
from riskset.association.compress import Rows
from riskset.association.newton import Evaluation, maximise
from riskset.association.profile import Profile
from riskset.association.quadrature import integrate


def random_rows(size=3_000, seed=0):
    rng = np.random.default_rng(seed)
    columns = np.vstack([np.ones(size), rng.standard_normal((2, size))])
    return Rows(columns, rng.integers(0, 2, size), rng.uniform(0.5, 2, size))


@pytest.mark.parametrize("slope", [0.0, 0.05, 1.0, 30.0])
def test_sums_over_cells_are_sums_over_rows(slope):
    """At a slope of 30 many rows lie past the last knot."""
    rows, coefs = random_rows(), np.array([-1, slope, slope / 2])
    cells = rows.cells(coefs, fine=False)

    def loglik(eta, kinds):
        return -np.logaddexp(0, np.where(kinds, -eta, eta))

    eta = coefs @ rows.columns
    total = rows.counts @ loglik(eta, rows.kinds)
    assert cells.weights @ loglik(cells.eta, cells.kinds) == pytest.approx(total, rel=1e-7)
    weighted = rows.columns * rows.counts * (rows.kinds - expit(eta))
    at_cells = cells.kinds - expit(cells.eta)
    np.testing.assert_allclose(at_cells @ cells.sums, weighted.sum(axis=1), atol=1e-4)
    np.testing.assert_allclose(cells.outer(at_cells), weighted @ rows.columns.T, atol=1e-4)


def test_identical_rows_are_merged_and_counted():
    x, kinds = np.tile([0.0, 1, 1, 1], 500), np.tile([1, 0, 0, 1], 500)
    rows = Rows.merged(np.array([np.ones(2_000), x]), kinds, np.ones(2_000))
    assert list(zip(rows.kinds, rows.columns[1], rows.counts, strict=True)) == [
        (0, 1, 1_000),
        (1, 0, 500),
        (1, 1, 500),
    ]


@pytest.mark.parametrize("shapes", [(80, 20), (8e5, 2e5), (1e4, 1), (300.5, 0.5)])
def test_a_beta_density_has_its_mass_and_mean_however_narrow(shapes):
    r, w = shapes
    nodes = integrate(
        lambda a, b: (r - 1) * np.log(a * b) + (w - 1) * np.log((1 - a) * (1 - b)), (0, 1), (0, 1)
    )
    assert nodes.log_mass == pytest.approx(2 * betaln(r, w), abs=1e-5)
    np.testing.assert_allclose(nodes.mean, r / (r + w), rtol=1e-7)


def test_a_thin_diagonal_ridge_is_followed():
    along, across = 0.02, 1e-4
    nodes = integrate(
        lambda a, b: -(((a - 0.8) / along) ** 2 + ((b - a) / across) ** 2) / 2, (0.5, 1), (0.5, 1)
    )
    assert nodes.log_mass == pytest.approx(np.log(2 * np.pi * along * across), abs=1e-6)
    np.testing.assert_allclose(nodes.covariance, along**2, rtol=1e-4)


def test_only_the_triangle_where_the_flag_is_informative_counts():
    nodes = integrate(lambda a, b: np.zeros(len(a)), (0, 1), (0, 1))
    assert np.exp(nodes.log_mass) == pytest.approx(1 / 2)
    np.testing.assert_allclose(nodes.mean, 2 / 3)


def test_a_known_axis_is_not_integrated():
    density = priors.beta(9, 2).log_density
    for nodes, order in (
        (integrate(lambda a, b: density(a), (0, 1), (1.0, 1.0)), 1),
        (integrate(lambda a, b: density(b), (1.0, 1.0), (0, 1)), -1),
    ):
        assert nodes.log_mass == pytest.approx(0, abs=1e-9)
        np.testing.assert_allclose(nodes.mean[::order], [9 / 11, 1])


def test_newton_climbs_out_of_a_convex_region():
    def cauchy(point):
        (x,) = point - 3
        curvature = 2 * (x * x - 1) / (1 + x * x) ** 2
        return Evaluation(
            -np.log1p(x * x), np.array([-2 * x / (1 + x * x)]), np.array([[curvature]])
        )

    top = maximise(cauchy, np.array([-20.0]))
    assert top.converged
    assert top.point[0] == pytest.approx(3)


def test_a_profile_that_levels_off_has_an_infinite_end():
    def plateau(point):
        """-log(1 + exp(-x)) plus a bump, so that it peaks and then never falls by 1.92."""
        (x,) = point
        bump = np.exp(-x * x / 2)
        slope, curvature = expit(-x) - x * bump, -expit(x) * expit(-x) + (x * x - 1) * bump
        return Evaluation(bump - np.logaddexp(0, -x), np.array([slope]), np.array([[curvature]]))

    profile = Profile(plateau, maximise(plateau, np.zeros(1)), np.ones(1), reach=50)
    assert profile.end(1.96) == np.inf
    assert profile.statistic(profile.end(-1.96)) == pytest.approx(1.96**2, abs=1e-4)
