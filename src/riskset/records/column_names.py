"""Telling from its English name that a column would identify a patient, or tell their future."""

import re

_WORD = re.compile(
    "addr|bsn|city|cpr|dni|dob|drivers|fax|fname|id|identifier|lat|latitude|licen[cs]e|"
    "lname|lng|lon|longitude|mobile|mrn|names?|nhs|nino?|nir|pesel|phone|sin|ssn|street|tel|"
    "town|zip"
)
_WHOLE_NAME = re.compile("family|first|given|last|maiden|middle|prefix|suffix")
_STEM = re.compile(
    "address|birthplace|email|(family|first|fore|full|given|last|maiden|middle|patient|sur)name|"
    "(medicare|insurance|record|hospital|nhs)n(o|um)|(national|patient)id|passport|personnummer|"
    "postal|postcode|socialsecurity|telephone|zipcode"
)

_DEATH = re.compile(r"death|deceased|\bdth|\b(died|dead|alive)\b|vital ?status")
_LATER = re.compile(
    r"mortality|surviv(al|ed)|censor|follow ?up|outcome|expire|last ?(seen|visit|contact)|"
    r"^(age|age years|event|status|time)$|^(current age|fu|last|latest|time to)\b|"
    r"\b(age (at )?(end|exit|export|extract|last|now)|cod|dod|os|pfs|tte)\b"
)


def identifies(name: str) -> bool:
    """Whether a column's name marks it as a name, an address or an identifier."""
    words = _words(name)
    joined = "".join(words)
    return any([*map(_WORD.fullmatch, words), _WHOLE_NAME.fullmatch(joined), _STEM.search(joined)])


def is_about_death(name: str) -> bool:
    """Whether a column's name speaks of death."""
    return bool(_DEATH.search(" ".join(_words(name))))


def tells_future(name: str) -> bool:
    """Whether a column's name speaks of death, of follow-up, or of the day of the export."""
    words = " ".join(_words(name))
    earlier = re.search(r"\b(baseline|index|birth)\b", words)
    return bool(_DEATH.search(words) or (_LATER.search(words) and not earlier))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
