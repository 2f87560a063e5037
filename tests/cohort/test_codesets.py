from dataclasses import replace

import ibis
import pytest
from pydantic import ValidationError

from riskset import InputError
from riskset.cohort import (
    CodeSet,
    CohortRules,
    ExposureRules,
    FeatureRules,
    FollowUpRules,
    OutcomeRules,
    count_codes,
    find_codes,
)
from tests.cohort.inline import Event, cohort_of, records_of

AWKWARD = ["it's", '"q"', "5%", "50", "a_b", "axb", "a\\b", "a\\", "ab", "${x}", "{0}", "%s"]


@pytest.fixture(scope="module")
def records():
    events = [("a", 0, code) for code in [*AWKWARD, "I10", "N18.30", "N18.4", "N19", "03"]]
    events += [("b", 0, "I10"), ("b", 1, "I10"), Event("a", 0, "E11", system="ICD9")]
    events += [Event(f"{v}", 0, "EGFR", v, 0, "LOINC", "measurement") for v in (29, 30, 31, None)]
    return records_of(events, ancestors=[("KIDNEY", "N18.4"), ("N19", "N18.30")])


@pytest.mark.parametrize(
    ("codes", "found"),
    [
        ({"codes": ["N18*", "N1", "I1*", "03*"]}, {"N18.30", "N18.4", "I10", "03"}),
        (
            {"codes": ["5%*", "a_*", "a\\*", "it's", '"q"']},
            {"5%", "a_b", "a\\b", "a\\", "it's", '"q"'},
        ),
        ([{"codes": ["E11", "I10"], "system": "icd10"}, {"codes": 50}], {"I10", "50"}),
        ([*map(str, range(300)), "a\\b", "it's"], {"50", "a\\b", "it's"}),
        ({"codes": "*", "source": "measurement"}, {"EGFR"}),
        ({"codes": ["KIDNEY", "N19"], "descendants": True}, {"N18.4", "N19", "N18.30"}),
    ],
)
def test_matching(records, codes, found):
    assert set(count_codes(records, CodeSet.model_validate(codes))["code"]) == found


@pytest.mark.parametrize("limits", [{"below": 30}, {"above": 30}, {"above": 29, "below": 31}])
def test_limits_are_strict_and_need_a_value(records, limits):
    assert count_codes(records, CodeSet(codes=["EGFR"], **limits))["patients"].to_list() == [1]


@pytest.fixture(scope="module")
def omop():
    """Concept 2 is a kind of concept 1, and was first written as concept 9, ICD I10."""
    records = records_of(
        [("a", 0, code, None, 0, "OMOP") for code in "123"], ancestors=[("1", "2")]
    )
    events, was_icd = records.events, records.events.code == "2"
    aliases = {"key": ["1", "9", "3"], "system": ["SNOMED", "ICD10", "local"]}
    aliases |= {"code": ["3", "I10", "HTN"], "needs_system": [True, True, False]}
    return replace(
        records,
        events=events.mutate(
            alias_key=was_icd.ifelse("9", None), source_value=was_icd.ifelse("i-10", None)
        ),
        aliases=ibis.memtable(aliases),
    )


@pytest.mark.parametrize(
    ("codes", "found"),
    [
        ({"codes": "3"}, {"3"}),
        ({"codes": "HTN"}, {"3"}),
        ({"codes": "3", "system": "SNOMED", "descendants": True}, {"1", "2"}),
        (
            {"any_of": [{"codes": "I1*"}, {"codes": "3", "system": "OMOP"}], "system": "ICD10"},
            {"2"},
        ),
        ({"codes": "i-*", "system": "source"}, {"2"}),
    ],
)
def test_a_record_answers_to_its_other_codes(omop, codes, found):
    assert set(count_codes(omop, CodeSet.model_validate(codes))["code"]) == found


def test_other_codes_are_found_and_suggested(omop):
    assert find_codes(omop, "I10")["code"].to_list() == ["2"]
    with pytest.raises(InputError, match="from 'ICD10', give that as the set's system"):
        cohort_of(omop, {"index": ["I10"]})


def test_descendants_need_a_hierarchy():
    with pytest.raises(InputError, match="no hierarchy"):
        count_codes(records_of([("a", 0, "X")]), CodeSet(codes=["X"], descendants=True))


def test_codes_are_found_by_words_or_prefix(records):
    hypertension = [("condition", "ICD10", "I10", "Essential hypertension", 2, 3)]
    assert find_codes(records, "HYPERTENS essential").rows() == hypertension
    assert find_codes(records, "n183*")["code"].to_list() == ["N18.30"]
    assert find_codes(records, "_")["code"].to_list() == ["a_b"]


@pytest.mark.parametrize(
    ("index", "event", "message"),
    [
        (["N184"], ["I10"], r"(?s)matches the index \(N184\).*are:\n  ICD10 N18.4"),
        (["I10"], ["N18.3"], r"(?s)matches the outcome.*trailing \*.*are:\n  ICD10 N18.30"),
        ({"codes": "I10", "system": "SNOMED"}, ["N19"], r"(?s)Check its system.*ICD10 I10  Essent"),
    ],
)
def test_a_set_that_matches_nothing_is_refused_with_near_matches(records, index, event, message):
    with pytest.raises(InputError, match=message):
        cohort_of(records, {"index": index}, {"event": event})


def test_a_code_list_is_read_as_text_and_outlives_its_file(records, tmp_path):
    (tmp_path / "list.csv").write_text("Code,System,note\n03,ICD10,x\nE11,ICD10,y\nN18*,,z\n")
    codes = CodeSet.model_validate({"file": "list.csv"}, context={"folder": tmp_path})
    (tmp_path / "list.csv").unlink()
    assert CodeSet.model_validate_json(codes.model_dump_json()) == codes
    assert set(count_codes(records, codes)["code"]) == {"03", "N18.30", "N18.4"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("I10\nI11\n", "headed 'code'"),
        ("code\n1.09399E+16\n", "spreadsheet"),
        ("code,note\nI10,a\n,b\n", "row 3"),
    ],
)
def test_a_spoilt_code_list_is_refused(tmp_path, text, message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(ValidationError, match=message):
        CodeSet(file=tmp_path / "list.csv")


@pytest.mark.parametrize(
    ("section", "given", "message"),
    [
        (CodeSet, {}, "needs one of"),
        (CodeSet, {"codes": [585.30]}, "in quotes"),
        (CodeSet, {"codes": ["X"], "above": 9, "below": 1}, "two code sets"),
        (CodeSet, {"codes": ["X"], "lookback": "1y"}, "lookback"),
        (CohortRules, {"index": ["X"], "min_age": 9, "max_age": 1}, "nobody"),
        (OutcomeRules, {"event": "I10"}, "or a code set"),
        (OutcomeRules, {"event": "death", "lookback": "1y"}, "only to coded"),
        (OutcomeRules, {"event": ["X"], "competing": {"death": ["Y"]}}, "different names"),
        (FollowUpRules, {"grace": "1y"}, "last_visit"),
        (FeatureRules, {"windows": "99999y"}, "less than or equal"),
        (FeatureRules, {"named": {"age": ["X"]}}, "already a column"),
        (ExposureRules, {"groups": {"a": ["X"]}}, "two groups"),
        (ExposureRules, {"groups": {"a": ["X"], "b": ["Y"]}, "reference": "B"}, "mean 'b'"),
    ],
)
def test_rules_that_make_no_sense_are_refused(section, given, message):
    with pytest.raises(ValidationError, match=message):
        section.model_validate(given)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (
            CohortRules(index=["I21*"], delay="6m", exclude={"codes": ["C*"], "lookback": "5y"}),
            "The index date was 6 months after the first record of I21*. Patients were excluded "
            "for an exclusion code (C* on the index date or up to 5 years before it).",
        ),
        (OutcomeRules(event="death"), "The outcome was death."),
        (
            OutcomeRules(event=[{"codes": ["A", "B"]}, {"codes": ["EGFR"], "below": 30}]),
            "first record of A or B, or EGFR with a value below 30. It competed with death.",
        ),
        (
            FollowUpRules(until="last_visit", grace="1m"),
            "censored at 1 month after the last visit.",
        ),
        (
            FeatureRules(windows=["1m", "all"], named={"bmi": {"codes": "B", "take": "latest"}}),
            "bmi (the latest value of B on or before the index date)",
        ),
        (ExposureRules(groups={"drug": ["D"]}, otherwise="none"), "The reference was none."),
    ],
)
def test_rules_describe_themselves_and_survive_json(rules, words):
    assert words in rules.describe()
    assert type(rules).model_validate_json(rules.model_dump_json()) == rules


@pytest.mark.parametrize("title", ["Heart failure\n\n", "Heart failure\nVersion 2\n"])
def test_a_list_of_one_column_may_have_a_title(tmp_path, title):
    (tmp_path / "list.csv").write_text(f"{title}Code\nI50\n0428\n")
    assert CodeSet(file=tmp_path / "list.csv").codes == ("I50", "0428")


def test_a_code_is_found_behind_its_vocabulary():
    records = records_of([("a", 0, "DIAGNOSIS//ICD//10//I509"), ("a", 0, "XI50")])
    assert find_codes(records, "I50.9")["code"].to_list() == ["DIAGNOSIS//ICD//10//I509"]
