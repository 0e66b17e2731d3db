"""A text as the span model reads it: the units that a mention may begin and end with, and how they look.

A unit is a word, a mark, a whole URL, or one character of a script that does not set its names apart.
Stored span models depend on these features.
"""

from dataclasses import dataclass
from functools import lru_cache

import mmh3
import numpy as np
import regex

from kbexpand.text.kanji import MODERN_KANJI
from kbexpand.text.words import without_emoji, without_encoded_data

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNIT = regex.compile(
    rf"""(?V1x)
    (?P<url> (?: [a-zA-Z]{{2,8}}:// | www\. | (?:[a-z\d-]{{1,40}}\.){{1,4}}[a-z]{{2,6}}/ )
        (?: (?<=[/=])\w+ | [[!-~\p{{Latin}}]--["<>]] )+ (?<![.,;:!?)\]'])
      | [a-zA-Z\d._+-]{{1,64}} @ [a-zA-Z\d-]{{1,63}} (?:\.[a-zA-Z\d-]+)+ )
    | [\w&&[{_UNSPACED}]] [\p{{M}}\u1160-\u11ff]*
    | [ובלמהשכوبلفك] \p{{M}}* (?=\w\w)  # Hebrew and Arabic attach these letters to the front of a word.
    | [\w--[_\p{{M}}\p{{Cf}}{_UNSPACED}]] (?: [_\p{{Cf}}]* [\w--[_\p{{Cf}}{_UNSPACED}]] )*
    | [^\s\p{{Cf}}\p{{M}}]
    """
)
_KINDS = (
    r"\p{Ll}[\p{Ll}\p{M}\p{Cf}]*",
    r"\p{Lu}[\p{Ll}\p{M}\p{Cf}]*\p{Ll}\p{M}*",
    r"[\p{Lu}\p{M}]+",
    r"\p{Lu}[\p{LC}\p{M}_]+",
    r"\p{Ll}[\p{LC}\p{M}_]+",
    r"\p{Lu}\w+",
    r"\p{Ll}\w+",
    r"\d+\p{L}\w*",
    r"\d+",
    r"\p{Han}.*",
    r"\p{Hiragana}.*",
    r"[\p{Katakana}ー].*",
    r"\p{Hangul}.*",
    rf"[{_UNSPACED}].*",
    r"[^\W_].*",
    r"[.。]",
    r"[,、，]",
    r"[!?！？]",
    r"[:;：；|]",
    r"\p{Pd}",
    r"['’´`]",
    r"[\"“”„«»‘「」『』]",
    r"\p{Ps}",
    r"\p{Pe}",
    r"[&・/]",
    r"[@#$]",
    r"[®™©℠]",
    r".*",
)
"""A unit is of the first kind that fits it. Those before `_FIRST_MARK` are words."""
_KIND = regex.compile("|".join(f"({kind})" for kind in _KINDS), regex.DOTALL)
LOWER = 0
CAPITALISED = 1
UPPER = 2
_FIRST_UNCASED = 7
_FIRST_MARK = 15
_URL = len(_KINDS)
GLUED, _SPACE, _SPACES, _SHORT_LINE, _LONG_LINE, BREAK = range(6)
"""What stands before a unit. No mention crosses a `BREAK`: a tab, an empty line, or the text's start."""
_SHORT_LINE_LENGTH = 35
_NEARBY = 10
HASHES = 8192
UNIT_FEATURES = {"kind": len(_KINDS) + 1, "length": 8, "gap": 6, "capitals": 7, "elsewhere": 4}
"""How many values each feature has."""


@dataclass(frozen=True, eq=False)
class Units:
    """The words and marks of a text, of which spans are made."""

    texts: list[str]
    offsets: np.ndarray
    """[units, 2]: the characters of each."""
    features: np.ndarray
    """[units, UNIT_FEATURES]"""
    hashes: np.ndarray
    """[units, 2]: of each unit in lower case, and of its last three characters."""

    @classmethod
    def of(cls, text: str) -> "Units":
        """Return a text's units."""
        text = without_encoded_data(without_emoji(text))
        texts = list[str]()
        rows = []
        end = 0
        line_start = 0
        for match in _UNIT.finditer(text):
            start = match.start()
            gap = _gap(text[end:start], end - line_start) if texts else BREAK
            line_start = start if gap >= _SHORT_LINE else line_start
            end = match.end()
            texts.append(match[0])
            rows.append((start, end, gap, *((_URL, 0, 0, 0) if match.lastgroup else _look(match[0]))))
        starts, ends, gaps, kinds, lengths, words, endings = np.array(rows, np.int32).reshape(-1, 7).T
        features = [kinds, lengths, gaps, _capitals(kinds, lengths, gaps), _elsewhere(texts, kinds)]
        return cls(texts, np.stack([starts, ends], 1), np.stack(features, 1), np.stack([words, endings], 1))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, part: slice) -> "Units":
        return Units(self.texts[part], self.offsets[part], self.features[part], self.hashes[part])

    @property
    def kinds(self) -> np.ndarray:
        """Each one's letter case, script or kind of mark."""
        return self.features[:, 0]

    @property
    def gaps(self) -> np.ndarray:
        """The kind of white space before each."""
        return self.features[:, 2]

    @property
    def is_word(self) -> np.ndarray:
        """Which of them are words, and not marks."""
        return self.kinds < _FIRST_MARK

    @property
    def is_url(self) -> np.ndarray:
        """Which of them are URLs or e-mail addresses."""
        return self.kinds == _URL


def _gap(between: str, line_length: int) -> int:
    if between == " ":
        return _SPACE
    lines = len(f"{between}.".splitlines()) - 1
    if lines > 1 or (not lines and "\t" in between):
        return BREAK
    if lines:
        return _SHORT_LINE if line_length < _SHORT_LINE_LENGTH else _LONG_LINE
    return min(_SPACES, sum(map(str.isspace, between)))


@lru_cache(maxsize=100_000)
def _look(unit: str) -> tuple[int, int, int, int]:
    """Its kind, its length on a coarse scale, and its two hashes."""
    match = _KIND.fullmatch(unit)
    key = regex.sub(r"\d", "0", unit.lower().translate(MODERN_KANJI))
    length = min(len(unit) - 1, 4 + (len(unit) - 5) // 3, 7) if len(unit) > 4 else len(unit) - 1
    return match.lastindex - 1, length, mmh3.hash(key) % HASHES, mmh3.hash(key[-3:], seed=1) % HASHES


def _capitals(kinds: np.ndarray, lengths: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """How far capitals can be trusted: the share of the longer words nearby that have one, in six steps."""
    paragraphs = np.cumsum(gaps == BREAK)
    here = np.arange(len(kinds))
    firsts = np.maximum(here - _NEARBY, paragraphs.searchsorted(paragraphs))
    lasts = np.minimum(here + _NEARBY + 1, paragraphs.searchsorted(paragraphs, "right"))
    cased = (kinds < _FIRST_UNCASED) & (lengths > 2)
    sums = np.cumsum(np.pad([cased, cased & (kinds != LOWER)], ((0, 0), (1, 0))), axis=1)
    words, capitals = sums[:, lasts] - sums[:, firsts]
    return np.where(words, 1 + np.ceil(4.001 * capitals / words.clip(min=1)), 0).astype(np.int32)


def _elsewhere(texts: list[str], kinds: np.ndarray) -> np.ndarray:
    """For a word with a capital, whether the text has it in lower case, or with one inside a sentence."""
    lower = {text for text, kind in zip(texts, kinds.tolist(), strict=True) if kind == LOWER}
    inside = {texts[at] for at in np.flatnonzero((kinds[1:] != LOWER) & (kinds[:-1] == LOWER)) + 1}
    values = [(text.lower() in lower) + 2 * (text in inside) for text in texts]
    return np.array(values, np.int32) * ((kinds != LOWER) & (kinds < _FIRST_UNCASED))
