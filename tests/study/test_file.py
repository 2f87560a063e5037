import pytest

import riskset as rs

VALID = """
[records]
format = "synthea"
path = "exports"

[cohort]
index = { codes = ["38341003"] }
min_age = 18

[outcome]
event = "death"
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.toml").write_text(text, encoding=encoding)
    return rs.Study.from_file(tmp_path / "study.toml")


def test_paths_are_relative_to_the_file_even_with_a_byte_order_mark(tmp_path):
    assert read(tmp_path, VALID, "utf-8-sig").settings.records.path == tmp_path / "exports"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min_age", "minage", r"\[cohort\] minage is not known. Did you mean 'min_age'\?"),
        ("[outcome]", "[outcomes]", r"outcomes is not known. Did you mean 'outcome'\?"),
        ("codes =", "code =", r"\[cohort\] index.code is not known. Did you mean 'codes'\?"),
        ("min_age = 18", 'until = "last_visit"', r"It belongs under \[follow_up\]"),
        ("min_age = 18", "seed = 3", "It belongs at the top level"),
        ("min_age = 18", "washout = 365", r"\[cohort\] washout: 365 is not a duration"),
        ("min_age = 18", 'min_age = "adult"', r"\[cohort\] min_age cannot be 'adult'"),
        ('"synthea"', '"synthia"', r"\[records\] format cannot be 'synthia'.*'synthea'"),
        ('event = "death"', "", r"\[outcome\] event is required"),
        ('"exports"', "exports", r"not valid TOML.*line 4"),
        ("18", "[" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:12],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, old, new, message):
    with pytest.raises(rs.InputError, match=rf"study\.toml.*{message}"):
        read(tmp_path, VALID.replace(old, new))


def test_a_formula_is_never_python(tmp_path):
    with pytest.raises(rs.InputError, match="risk_factors"):
        read(tmp_path, VALID + "[risk_factors]\nformula = \"age + I(open('x', 'w'))\"")


def test_a_file_that_is_absent_or_not_text_is_refused(tmp_path):
    with pytest.raises(rs.InputError, match="Could not read"):
        rs.Study.from_file(tmp_path / "absent.toml")
    with pytest.raises(rs.InputError, match="Save it as UTF-8"):
        read(tmp_path, VALID, "utf-16")
