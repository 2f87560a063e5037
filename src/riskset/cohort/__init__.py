"""Cohorts, features and exposure groups, from records on any engine."""

from riskset.cohort.build import build_cohort, eligible_patients
from riskset.cohort.codesets import CodeSet
from riskset.cohort.exposure import Exposure, ExposureRules, assign_exposure
from riskset.cohort.feature_rules import FeatureColumn, FeatureRules, NamedFeature
from riskset.cohort.features import Features, build_features
from riskset.cohort.lookup import count_codes, find_codes
from riskset.cohort.population import Cohort, Population
from riskset.cohort.rules import CohortRules, FollowUpRules, History, OutcomeRules, whole_days
from riskset.cohort.sequence_rules import SequenceRules
from riskset.cohort.summaries import summarize_codes, summarize_visits

__all__ = [
    "CodeSet",
    "Cohort",
    "CohortRules",
    "Exposure",
    "ExposureRules",
    "FeatureColumn",
    "FeatureRules",
    "Features",
    "FollowUpRules",
    "History",
    "NamedFeature",
    "OutcomeRules",
    "Population",
    "SequenceRules",
    "assign_exposure",
    "build_cohort",
    "build_features",
    "count_codes",
    "eligible_patients",
    "find_codes",
    "summarize_codes",
    "summarize_visits",
    "whole_days",
]
