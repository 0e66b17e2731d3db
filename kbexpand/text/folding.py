"""The looser keys under which names are matched. Stored indexes hold them, so a change needs a new version.

`fold` leaves what a reader would call the same name, and `stem_key` what is probably the same name.
"""

import re
import threading
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

import regex
import Stemmer
from anyascii import anyascii
from cleanco.termdata import terms_by_country, terms_by_type

from kbexpand.text.kanji import han_variants, with_digits
from kbexpand.text.names import normalise
from kbexpand.text.word_lists import word_table
from kbexpand.text.words import WORD

_LONGEST = 400
"""Characters of a name that count."""
_PLAIN = re.compile(rf"[A-Za-z0-9][A-Za-z0-9 -]{{0,{_LONGEST - 1}}}")
_MARKS = regex.compile(r"(?V1)[™®©℠\u0640]|(?<=[\p{Arabic}\p{Hebrew}]\p{Mn}*)\p{Mn}")
_WORD_BREAK = regex.compile(r"(?<=\d)\.(?=\d)")
_LONE_GREEK = regex.compile(r"(?<!\p{Greek})[α-ω](?!\p{Greek})")
_LETTERS_OR_DIGITS = regex.compile(r"\d+[+#]*|\D+")
_ROMAN = {
    "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]: str(
        number
    )
    for number in range(1, 40)
}
_ARABIC_ENDINGS = str.maketrans("ةى", "هي")
_UMLAUT = regex.compile(r"(?<=[aou])e")
_SHORT_I = regex.compile(r"(?<=[аеиоуыэюя])и")
_STEMMERS = {"LATIN": "english", "CYRILLIC": "russian", "ARABIC": "arabic", "GREEK": "greek"}
_LINKING_WORDS = frozenset(["the", "of", "and"])
_MORE_LEGAL_FORMS = ("SE", "株式会社", "有限会社", "有限公司", "股份有限公司", "주식회사")
_stemmers = threading.local()  # A stemmer must not be shared between threads.


@lru_cache(maxsize=20_000)
def fold(name: str) -> tuple[str, ...]:
    """A name's words, without the differences that typing makes.

    'Łódź St.' gives ('lodz', 'st'), and 'TNF-α & WH1000XM IV™' ('tnf', 'alpha', 'and', 'wh', '1000', 'xm',
    '4'). In a script without spaces, each character is a word.
    """
    if _PLAIN.fullmatch(name):  # Most are, and this is several times as fast.
        words = [part for word in name.lower().replace("-", " ").split() for part in _fold_word(word)]
    else:
        key = _normalised(name)
        words = [part for word in WORD.findall(key) for part in _fold_word(word)] or key.split()
    if _ROMAN.keys().isdisjoint(words):
        return tuple(words)
    return tuple(_ROMAN[word] if _is_roman(words, at) else word for at, word in enumerate(words))


def _normalised(name: str) -> str:
    text = _WORD_BREAK.sub(" ", name[:_LONGEST].replace("&", " and "))
    if text.isascii():
        return normalise(text)
    key = normalise(_MARKS.sub("", unicodedata.normalize("NFD", text)))
    key = _LONE_GREEK.sub(lambda letter: f" {unicodedata.name(letter[0]).split()[-1].lower()} ", key)
    return with_digits(key).translate(han_variants()).translate(_ARABIC_ENDINGS)


@lru_cache(maxsize=20_000)
def _fold_word(word: str) -> tuple[str, ...]:
    if not word.isascii():
        word = "".join(
            anyascii(c).lower() or c if _script(c) == "LATIN" or c.isdecimal() else c for c in word
        )
    for short, full in word_table("de/endings").items():
        if word.endswith(short):
            word = word.removesuffix(short) + full
    return tuple(word_table("en/abbreviations").get(part, part) for part in _LETTERS_OR_DIGITS.findall(word))


def _is_roman(words: Sequence[str], at: int) -> bool:
    """The V of 'Henry V' is a numeral. That of 'V 200' or of '12 V' is a letter."""
    if words[at] not in _ROMAN:
        return False
    return len(words[at]) > 1 or (at > 0 and not any(word.isdecimal() for word in words[at - 1 : at + 2]))


def folded_key(name: str) -> str:
    """Its folded words with no spaces, so that 'wh1000xm4' is 'WH-1000XM4'. Numbers stay apart."""
    words = fold(name)
    joined = "".join(words)
    if joined.isalpha():
        return joined
    return "".join(
        f" {word}" if at and word[0].isdecimal() and words[at - 1].isdecimal() else word
        for at, word in enumerate(words)
    )


@lru_cache(maxsize=20_000)
def stems(name: str) -> tuple[str, ...]:
    """Its folded words without their endings, and without a legal form, 'the', 'of' and 'and'."""
    words = without_legal_form(fold(name))
    return tuple(map(stem, [word for word in words if word not in _LINKING_WORDS] or words))


def stem_key(name: str) -> str:
    """One key for 'Arthritis, Rheumatoid' and 'rheumatoid arthritis', or for 'Apple Inc.' and 'apples'.

    Characters and numbers keep their order: 京都 is not 都京, nor 'Windows 3 1' 'Windows 1 3'.
    """
    return " ".join(sorted(stems(name), key=lambda word: "" if len(word) == 1 or word.isdecimal() else word))


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """A folded word without its plural or case ending, and with 'ue' for 'ü' undone."""
    if len(word) < 4 or not (language := _STEMMERS.get(_script(word[0]))):
        return word
    stemmer = getattr(_stemmers, language, None)
    if stemmer is None:
        stemmer = Stemmer.Stemmer(language)
        setattr(_stemmers, language, stemmer)
    # Folding took the mark off й, which the Russian endings need.
    return _UMLAUT.sub("", stemmer.stemWord(_SHORT_I.sub("й", word))) or word


def without_legal_form(words: tuple[str, ...]) -> tuple[str, ...]:
    """('siemens',) for ('siemens', 'ag'). Japanese and Chinese also put the form first."""
    for length in range(min(6, len(words) - 1), 0, -1):
        if words[-length:] in _legal_forms():
            return without_legal_form(words[:-length])
        if words[:length] in _legal_forms() and not words[0].isascii():
            return words[length:]
    return words


@cache
def _legal_forms() -> frozenset[tuple[str, ...]]:
    listed = (form for forms in (*terms_by_type.values(), *terms_by_country.values()) for form in forms)
    return frozenset(map(fold, (*listed, *_MORE_LEGAL_FORMS)))


def _script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]
