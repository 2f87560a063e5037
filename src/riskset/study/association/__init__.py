"""Odds ratios corrected for coding errors, in a study or a ready table."""
