"""Incidence corrected by chart review, in a study or a ready table."""
