import copy
import random
import tomllib
from datetime import date, datetime, time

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
        ("[outcome]", '[features]\nstatic = "sex"\n[outcome]', "a list in square brackets"),
        ("[outcome]", '[features]\nnamed."*" = ["I10"]\n[outcome]', "Choose another name"),
        ('"exports"', "2020", r"\[records\] path must be a path in quotes, not 2020"),
        ("min_age = 18", 'latest_index = "01/02/2015"', "year, month and day, as in 2015-12-31"),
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


FULL = tomllib.loads("""
seed = 1
records = { format = "table", path = "exports", columns = { time = "date" } }
report = { title = "A study", min_count = 10 }
risk_factors = { formula = "bs(age, df=4) + C(sex) * egfr" }
progression = { stages = { mild = ["N18.3"], severe = { codes = ["N18.4"] } } }
incidence = { screen = ["R06.0"], reviews = "review.csv", baseline = ["age"] }
association = { horizon = "4y", predictors = ["age"], sensitivity = 0.8, specificity = 0.95 }
prediction = { horizon = "5y", models = ["cox", "forest"] }

[cohort]
index = [{ codes = ["I10", 401], system = "ICD10" }, { codes = "8480-6", above = 140, below = 300 }]
confirm_within = "1y"
earliest_index = 2010-01-01
latest_index = 2020-01-01
min_age = 18
max_age = 90
require = { codes = ["E11"] }
exclude.cancer = { any_of = [["C*"]], lookback = "5y" }

[outcome]
event = { codes = ["I50*"] }
name = "heart failure"
competing.transplant = ["Z94.1"]

[follow_up]
until = "last_visit"
grace = "1y"
stop = ["STOP"]

[features]
static = ["sex"]
windows = ["1y", "all"]
per_source = "all"
named.egfr = { codes = ["33914-3"], take = "latest" }

[exposure]
groups = { a = ["A"], b = { codes = ["B"], lookback = "0d" } }
reference = "b"
adjust = ["age"]
""")
ODD = [
    *("", " ", "*", ".", "~/x", "a\0b", "x" * 5000, "death", "all", "0d", "9" * 400 + "y"),
    *(0, -1, 2**70, 0.5, float("nan"), float("inf"), True),
    *(date(1, 1, 1), datetime(2020, 1, 1, 12), time(12)),
    *([], [[]], [""], [1.5], [{}], [True, "a"], {}, {"": {}}, {"file": 1}, {"codes": {}}),
    *({"file": name} for name in ("absent.csv", ".", "a\0b.csv", "x" * 5000 + ".csv")),
]


def places(tree):
    """Every (table or list, key) in a parsed file."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def mutated(rng):
    content = copy.deepcopy(FULL)
    for _ in range(rng.randint(1, 2)):
        (parent, key), (other, other_key) = rng.sample(list(places(content)), 2)
        action = rng.random()
        if action < 0.1:
            del parent[key]
        elif action < 0.3 and isinstance(parent, dict):
            parent[str(other_key)] = copy.deepcopy(other[other_key])
        else:
            parent[key] = copy.deepcopy(rng.choice(ODD) if action < 0.85 else other[other_key])
    return content


def test_any_change_to_a_valid_file_is_accepted_or_explained(tmp_path):
    rs.Study.from_dict(FULL, tmp_path)
    rng, refused = random.Random(0), 0
    for _ in range(500):
        try:
            settings = rs.Study.from_dict(mutated(rng), tmp_path).settings
        except rs.InputError:
            refused += 1
        else:
            assert settings.cohort.describe()
    assert 0 < refused < 500
