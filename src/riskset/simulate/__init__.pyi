from .ehr import records as records
from .misclassified import misclassified_cohort as misclassified_cohort
from .misclassified import misclassified_periods as misclassified_periods
from .misclassified import misclassify as misclassify
from .reviews import reviewed_cohort as reviewed_cohort
from .sequences import sequence_outcomes as sequence_outcomes
from .sequences import visit_sequences as visit_sequences
from .wide import wide_cohort as wide_cohort
