"""The kinds of column. Each reads its values in whatever form they were typed, and says how alike two are."""

import json
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from dateutil import parser as dates
from rapidfuzz import process
from rapidfuzz.distance import OSA, Postfix
from scipy import sparse

from kbexpand.linking.places.site import kilometres
from kbexpand.text.blanks import is_blank
from kbexpand.text.folding import fold
from kbexpand.text.grams import terms

_MOST_MEMBERS, _LONGEST = 20, 400
"""The members of a list that are compared, and the characters of each."""
_TERMS = 2**18
"""The length of a text's vector, into which its terms are hashed."""
_TYPICAL = 0.8
"""A column is of a kind if this share of its values looks like it."""
_UNEQUAL = 0.99
"""The similarity of two values that differ is never above this."""


def members(cell: Any) -> list[str]:
    """Return the values in a cell as texts: none if it is blank, and several if it is a list."""
    listed = cell[:_MOST_MEMBERS] if isinstance(cell, list) else [cell]
    texts = (
        one if isinstance(one, str) else json.dumps(one, ensure_ascii=False).removesuffix(".0")
        for one in listed
        if not is_blank(one)
    )
    return [unicodedata.normalize("NFKC", text.strip()[:_LONGEST]).replace("−", "-") for text in texts]


class Kind:
    """A way to compare values. It is made from a sample of the catalogue's, which gives it its scale."""

    name: ClassVar[str]

    def __init__(self, sample: Sequence[Any]) -> None:
        """`sample` holds values as `read` returns them."""

    @classmethod
    def looks_like(cls, text: str, header: str) -> bool:
        """Return whether this value, under this header, is a sign of the kind."""
        return bool(cls.read(text))

    @classmethod
    def read(cls, text: str) -> list[Any]:
        """Return what a text may mean: nothing if it is not of this kind, and usually one value."""
        raise NotImplementedError

    @classmethod
    def read_cell(cls, cell: Any) -> list[Any]:
        """Return all the values that a cell may mean."""
        return [value for text in members(cell) for value in cls.read(text)]

    def encode(self, values: Sequence[Any]) -> Any:
        """Return these values in the form that `similarities` takes."""
        return np.array(values, float)

    def similarities(self, left: Any, right: Any) -> np.ndarray:
        """Return [left, right], from 0 to 1. Only values that agree have 1."""
        raise NotImplementedError


class Text(Kind):
    """The cosine of trigrams and words, each weighted by its rarity in the column."""

    name = "text"

    def __init__(self, sample: Sequence[str]) -> None:
        self._size = len(sample)
        self._terms, self._counts = np.unique(terms(sample)[1], return_counts=True)

    @classmethod
    def read(cls, text: str) -> list[str]:
        """Return the folded text, unless it has no words."""
        words = fold(text)
        return [" ".join(words)] if words else []

    @classmethod
    def read_cell(cls, cell: Any) -> list[str]:
        """A list also counts as a whole, since the other table may have it as one text."""
        values = super().read_cell(cell)
        return [*values, " ".join(values)] if len(values) > 1 else values

    def encode(self, values: Sequence[str]) -> tuple[sparse.csr_array, np.ndarray]:
        """Return each text's vector, and a hash of it without spaces."""
        rows, hashes = terms(values)
        places = self._terms.searchsorted(hashes)
        is_known = np.append(self._terms, 0)[places] == hashes
        counts = np.append(self._counts, 0)[places] * is_known
        weights = np.log((self._size + 2) / (counts + 1))
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        vectors = sparse.csr_array((weights, (rows, hashes % _TERMS)), shape=(len(values), _TERMS))
        return vectors, np.array([hash(value.replace(" ", "")) for value in values])

    def similarities(self, left: Any, right: Any) -> np.ndarray:
        """Return the cosines, and 1 for texts that differ only in their spaces."""
        left_vectors, left_keys = left
        right_vectors, right_keys = right
        cosines = (right_vectors @ left_vectors.T).toarray().T
        return np.where(left_keys[:, None] == right_keys, 1, np.minimum(cosines, _UNEQUAL))


class Number(Kind):
    """Two numbers are alike if few of the column's lie between them. A currency or a unit is ignored."""

    name = "number"
    _FORM = re.compile(
        r"(?:[^\w\s.,+-]|[A-Z]{3} )?\s?"  # A currency.
        r"([+-]?[.,]?\d(?:\d|[.,]\d|['\s]\d{3}){0,24})"
        r"(?:\s?[^\w\s]){0,3}(?:\s[^\W\d]{1,7}\.?)?"  # A unit. Two words would be a street.
    )
    _GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
    _EXPONENT = re.compile(r"[+-]?\d([.,]\d+)?[eE][+-]?\d\d?")
    _DURATION = re.compile(r"\d{1,3}(:[0-5]\d){1,2}")

    def __init__(self, sample: Sequence[float]) -> None:
        self._sorted = np.unique(sample)

    @classmethod
    def read(cls, text: str) -> list[float]:
        """`1,200` may mean either of two numbers. A duration such as `3:45` is its seconds."""
        if cls._DURATION.fullmatch(text):
            return [sum(int(part) * 60.0**place for place, part in enumerate(reversed(text.split(":"))))]
        if cls._EXPONENT.fullmatch(text):
            return [float(text.replace(",", "."))]
        form = cls._FORM.fullmatch(text)
        if not form:
            return []
        digits = re.sub(r"['\s]", "", form[1])
        decimal = float(re.sub(r"[.,](?=.*[.,])", "", digits).replace(",", "."))
        return [decimal, float(re.sub("[.,]", "", digits))] if cls._GROUPED.fullmatch(digits) else [decimal]

    def similarities(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return 1 for equal numbers, and less the more of the column's lie between two."""
        ranks = [self._sorted.searchsorted(values) / (len(self._sorted) + 1) for values in (left, right)]
        between = np.abs(ranks[0][:, None] - ranks[1])
        return np.where(left[:, None] == right, 1, _near(1 - between))


class Date(Kind):
    """The share of the year, month and day that agree, of those that both have."""

    name = "date"
    _YEAR = re.compile(r"1\d{3}|20\d\d")
    _FORM = re.compile(
        r"\d{1,4}([-/.]) ?\d{1,2}\1 ?\d{2,4}([ T]\d\d?:.*)?|\d{4}[-/]\d\d?([-/]\d)?"
        r"|.{0,16}\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.{0,8}\d\d",
        re.IGNORECASE,
    )
    _SERIAL, _COMPACT = re.compile(r"\d{5}(\.\d+)?"), re.compile(r"[12]\d{7}")
    """A spreadsheet's count of days, and `20240201`. Either is a date only in a column of dates."""

    @classmethod
    def looks_like(cls, text: str, header: str) -> bool:
        """Return whether it is a date that could not as well be a plain number."""
        return bool(cls.read(text)) and not (cls._SERIAL.fullmatch(text) or cls._COMPACT.fullmatch(text))

    @classmethod
    def read(cls, text: str) -> list[tuple[int, ...]]:
        """`01/02/2024` may mean either of two days. A part that is not given is 0."""
        if cls._YEAR.fullmatch(text):
            return [(int(text), 0, 0)]
        if cls._SERIAL.fullmatch(text):
            return [(datetime(1899, 12, 30) + timedelta(float(text))).timetuple()[:3]]
        if not (cls._FORM.fullmatch(text) or cls._COMPACT.fullmatch(text)):
            return []
        orders = [False] if cls._YEAR.match(text) else [False, True]
        return list(dict.fromkeys(filter(None, (_date_parts(text, day_first) for day_first in orders))))

    def similarities(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return the mean agreement of the parts that both have. Near years agree in part."""
        compared = (left[:, None] > 0) & (right > 0)
        gaps = np.abs(left[:, None] - right)
        agreement = (gaps == 0).astype(float)
        agreement[..., 0] = 1 / (1 + gaps[..., 0])
        return (agreement * compared).sum(axis=2) / np.maximum(compared.sum(axis=2), 1)


@lru_cache(maxsize=20_000)
def _date_parts(text: str, day_first: bool) -> tuple[int, ...]:
    """The parser fills what is missing from a default, so the parts that were given are alike under two."""
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 2)
    try:
        first, second = (dates.parse(text, default=d, dayfirst=day_first, ignoretz=True) for d in defaults)
    except (ValueError, OverflowError):
        return ()
    return tuple(
        a if a == b else 0 for a, b in zip(first.timetuple()[:3], second.timetuple()[:3], strict=True)
    )


class Code(Kind):
    """Codes agree whatever their punctuation, letter case and leading zeros, and are alike but for slips."""

    name = "code"

    @classmethod
    def looks_like(cls, text: str, header: str) -> bool:
        """Return whether it is a long run of digits, or a short mixture that is no number."""
        if text.isdecimal():
            return len(text) > 4
        is_short = len(text) <= 40 and text.count(" ") <= text.isupper()
        return is_short and any(map(str.isdecimal, text)) and not Number.read(text)

    @classmethod
    def read(cls, text: str) -> list[str]:
        """Return its letters and digits in lower case, without leading zeros."""
        key = re.sub(r"[\W_]", "", text).casefold()
        return [key.lstrip("0") or "0"] if key else []

    def encode(self, values: Sequence[str]) -> Sequence[str]:
        """Return the codes as they are."""
        return values

    def similarities(self, left: Sequence[str], right: Sequence[str]) -> np.ndarray:
        """Return 1 for equal codes, and less with each edit."""
        alike = process.cdist(left, right, scorer=OSA.normalized_similarity)
        return np.where(alike == 1, 1, _near(alike**2))  # Unrelated codes share half of their digits.


class Phone(Code):
    """Two numbers agree if one ends in the other, since either may lack its country or area."""

    name = "phone"
    _HEADER = re.compile(r"phone|\btel|fax|mobile")
    _FORM = re.compile(r"[+(]*\d{1,4}([-/.() ]{1,3}\d{2,8}){2,5}")
    _SHORTEST = 7

    @classmethod
    def looks_like(cls, text: str, header: str) -> bool:
        """Return whether it holds a number, and its form or its header says that it is a phone."""
        is_written_so = bool(cls._FORM.fullmatch(text)) and not Date.read(text)
        return bool(cls.read(text)) and (is_written_so or bool(cls._HEADER.search(header)))

    @classmethod
    def read(cls, text: str) -> list[str]:
        """A cell may hold several numbers, and words such as an extension."""
        runs = re.findall(r"\d[\d\s/.()-]*", text.replace("(0)", ""))
        numbers = (re.sub(r"\D", "", run).lstrip("0") for run in runs)
        return [number for number in numbers if len(number) >= cls._SHORTEST]

    def similarities(self, left: Sequence[str], right: Sequence[str]) -> np.ndarray:
        """Return 1 where one number ends in the other, and else what codes get."""
        shorter = np.minimum.outer([len(number) for number in left], [len(number) for number in right])
        shared_end = process.cdist(left, right, scorer=Postfix.similarity)
        return np.where(shared_end == shorter, 1, super().similarities(left, right))


class Coordinates(Kind):
    """Points agree within ten metres, and are less alike with each tenfold distance."""

    name = "coordinates"
    _FORM = re.compile(r"[(\[]?([+-]?\d{1,2}\.\d+)[,; ]+([+-]?\d{1,3}\.\d+)[)\]]?")
    _SAME_KILOMETRES = 0.01

    @classmethod
    def read(cls, text: str) -> list[tuple[float, float]]:
        """Return the latitude and longitude, if the text is such a pair."""
        form = cls._FORM.fullmatch(text)
        return [(float(form[1]), float(form[2]))] if form else []

    def similarities(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return a power of the distance between each two points."""
        return np.maximum(kilometres(left, right) / self._SAME_KILOMETRES, 1) ** -0.15


def _near(similarities: np.ndarray) -> np.ndarray:
    """A number or a code that is only near another says much less than a text that is."""
    return 0.75 * similarities**2


def kind_of_column(header: str, cells: Sequence[Any]) -> type[Kind]:
    """Return the first kind that most of these cells look like."""
    texts = [text for cell in cells for text in members(cell)][:200]
    for kind in (Coordinates, Date, Phone, Code, Number) if texts else ():
        if sum(kind.looks_like(text, header) for text in texts) >= _TYPICAL * len(texts):
            return kind
    return Text
