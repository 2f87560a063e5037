from .wide import wide_cohort as wide_cohort
from .ehr import records as records
from .reviews import reviewed_cohort as reviewed_cohort
from .misclassified import misclassified_cohort as misclassified_cohort
from .misclassified import misclassified_periods as misclassified_periods
from .misclassified import misclassify as misclassify
