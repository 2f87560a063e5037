from .wide import wide_cohort as wide_cohort
