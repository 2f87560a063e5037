"""Telling from its name that a column would identify a patient."""

import re

_WORD = re.compile(
    "addr|bsn|city|cpr|dni|dob|drivers|fax|fname|id|identifier|lat|latitude|licen[cs]e|"
    "lname|lng|lon|longitude|mobile|mrn|names?|nhs|nino?|nir|pesel|phone|sin|ssn|street|tel|"
    "town|zip",
    re.IGNORECASE,
)
_WHOLE_NAME = re.compile("family|first|given|last|maiden|middle|prefix|suffix")
_STEM = re.compile(
    "address|birthplace|email|(family|first|fore|full|given|last|maiden|middle|patient|sur)name|"
    "(medicare|insurance|record|hospital|nhs)n(o|um)|(national|patient)id|passport|personnummer|"
    "postal|postcode|socialsecurity|telephone|zipcode"
)


def identifies(name: str) -> bool:
    """Whether a column's name marks it as a name, an address or an identifier."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    joined = "".join(words).lower()
    return any([*map(_WORD.fullmatch, words), _WHOLE_NAME.fullmatch(joined), _STEM.search(joined)])
