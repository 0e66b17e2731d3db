"""How names are compared. Stored name indexes hold these keys, so a change needs a new index version."""

import unicodedata

import regex

_DROPPED = regex.compile(r"[\u0300-\u036f.'’\p{Cf}]")  # Latin accents only: kana keep their voicing marks.
_SEPARATORS = regex.compile(r"(?V1)[[\p{P}\p{Z}\p{Cc}]--[#]]+")
_QUALIFIER = regex.compile(r"\s*[(（][^()（）]*[)）]$|, .*")


def normalise(name: str) -> str:
    """A name without its case, width, accents and punctuation: 'U.S.' and 'us' are one key."""
    folded = _DROPPED.sub("", unicodedata.normalize("NFKD", name).casefold())
    return unicodedata.normalize("NFC", _SEPARATORS.sub(" ", folded).strip()) or name.strip()


def unqualified(name: str) -> str:
    """'Mercury' for 'Mercury (planet)', and 'Paris' for 'Paris, Texas'."""
    return _QUALIFIER.sub("", name) or name
