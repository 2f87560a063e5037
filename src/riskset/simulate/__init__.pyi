from .wide import wide_cohort as wide_cohort
from .ehr import records as records
from .reviews import reviewed_cohort as reviewed_cohort
