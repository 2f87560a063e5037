"""The priors and the fitting call that the association benchmarks share."""

import warnings

import riskset as rs

LN = rs.priors.scaled_logit_normal

# Sensitivity, then specificity: Table 1 of Huang et al. 2018.
PIE1 = LN(0.67, 0.60), LN(0.73, 0.80)
PIE2 = LN(0.50, 0.60), LN(0.58, 0.60)
PIE3 = rs.priors.uniform(0.60, 0.90), rs.priors.uniform(0.65, 0.95)
# The paper gives no priors for its low-accuracy rows. These peak at (.65, .80) and (.75, .90).
PIE1_LOW = LN(0.331, 0.6), LN(0.583, 0.6)
PIE2_LOW = LN(0.5, 0.6), LN(0.763, 0.6)


def fit(data, priors=(None, None), **options):
    """Fit `flagged` on the x columns, with Wald errors unless told otherwise, and in silence."""
    predictors = [name for name in data.columns if name.startswith("x")]
    options = {"interval": "wald", "outcome": "flagged", "predictors": predictors} | options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rs.RisksetWarning)
        return rs.corrected_association(
            data, sensitivity=priors[0], specificity=priors[1], **options
        )


def slope(result, term="x1"):
    return result.summary().filter(term=term).row(0, named=True)
