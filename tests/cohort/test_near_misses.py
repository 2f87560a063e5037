"""A code list that loses records, while its other codes match, must say so."""

import pytest

from riskset.cohort import CodeSet
from riskset.cohort.near_misses import find_near_misses
from tests.cohort.inline import Event, records_of

USED = {
    "ICD10": ["I10", "I21.9", "I219", "I50.1", "I50.9", "I63.9", "V10.0"],
    "ICD9": ["5849", "25000"],
    "SNOMED": ["250123009", "38341003"],
    "ICD9Proc": ["4311"],
    "ICD10PCS": ["B2011ZZ"],
    "ATC": ["I10AA02"],
    "CTV3": ["B312.", "b312.", "G30..", "G301.", "XaIfa"],
    "RxNorm": ["460312"],
    "drug": ["Furosemide", "furosemide"],
}


@pytest.fixture(scope="module")
def records():
    return records_of([Event("a", 0, code, system=s) for s in USED for code in USED[s]])


@pytest.mark.parametrize(
    ("entry", "lost"),
    [
        *((entry, "'I50.1', 'I50.9'") for entry in ["I50", "I50.x", "I50%", "I50.-", "i50*"]),
        *((entry, "'I50.1', 'I50.9'") for entry in ["I50.0-I50.9", "I50.1, I50.9", "I50.*; I51"]),
        ("I60 - I69", "'I63.9'"),
        ("I509", "'I50.9'"),
        ("I21.9", "'I219'"),
        ("I21.*", "'I219'"),
        ("584", "'5849'"),
        ("250.*", "'25000'"),
        ("Furosemide", "'furosemide'"),
        ("5845-5849", "'5849'"),
        ("b312", "'b312.'"),
    ],
)
def test_lost_records_are_named(records, entry, lost):
    (message,) = find_near_misses(records, [CodeSet(codes=["I10", entry])])
    assert message.startswith(f"Records of {lost} did not count as {entry!r}.")


@pytest.mark.parametrize(
    "codes",
    [
        ["I10", "I11", "I50*", "I21*", "*"],
        ["I50", "I50.1"],
        ["I50.x", "I5*"],
        ["4603", "38341", "250123-7"],
        ["431", "B20"],
        ["0002-8215*", "00088-2220"],
        ["b312.", "G30..", "XaIfA", "g3*"],
        {"codes": ["I50"], "source": "procedure"},
        {"any_of": [{"codes": ["I50"]}], "above": 0},
        {"codes": ["V10"], "system": "ICD9"},
        [{"codes": ["V10.0"], "system": "Read"}, {"codes": ["I10"]}],
        [{"codes": ["I50.9"], "system": "ICD10CM"}, {"codes": ["I50.9"], "system": "ICD10"}],
    ],
)
def test_a_list_that_loses_nothing_passes(records, codes):
    assert not find_near_misses(records, [CodeSet.model_validate(codes)])


def test_procedures_have_codes_below_them_where_their_system_is_named(records):
    (message,) = find_near_misses(records, [CodeSet(codes=["431"], system="ICD9Proc")])
    assert "'4311'" in message


@pytest.mark.parametrize("system", ["ICD-10", "icd10cm"])
def test_a_system_spelt_otherwise_is_named(records, system):
    codes = CodeSet.model_validate([{"codes": ["I50.9"], "system": system}, {"codes": ["I10"]}])
    (message,) = find_near_misses(records, [codes])
    assert f"system {system!r}" in message
    assert "do: 'ICD10'" in message


@pytest.mark.parametrize(
    ("codes", "misspelt"),
    [
        ({"codes": ["428.0", "410.1"]}, False),
        ({"codes": ["428*", "410*"], "source": "condition"}, False),
        ({"any_of": [{"codes": ["428.0", "4101"], "system": "ICD9CM"}]}, False),
        ({"any_of": [{"codes": ["428.0", "4101"], "system": "ICD9Proc"}]}, True),
        ({"codes": ["4280", "410.1"], "source": "condition"}, True),
    ],
)
def test_another_code_with_the_same_digits_is_no_misspelling(codes, misspelt):
    transplant = Event("a", 0, "41.01", system="ICD9Proc", source="procedure")
    records = records_of([Event("a", 0, "428.0", system="ICD9CM"), transplant])
    messages = find_near_misses(records, [CodeSet.model_validate(codes)])
    assert len(messages) == misspelt
    assert "410.1" not in "".join(messages)
