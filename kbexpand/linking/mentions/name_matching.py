"""Where the knowledge base's names occur in a text, and how well. The span model decides what to make of it.

Stored span models depend on these features.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

from kbexpand.linking.catalogue import CatalogueSample
from kbexpand.model.batch import Span
from kbexpand.model.spans.inputs import MATCH_FEATURES, Matches
from kbexpand.model.spans.network import LONGEST_SPAN
from kbexpand.model.spans.units import BREAK, Units
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.store.arrays import ranges
from kbexpand.store.name_index import NameMatch
from kbexpand.store.view import RowAddress, View
from kbexpand.text.folding import fold, folded_key, stem_key, stems
from kbexpand.text.grams import word_terms
from kbexpand.text.lexicon import Lexicon
from kbexpand.text.names import unqualified
from kbexpand.text.short_forms import definitions
from kbexpand.text.word_lists import word_list

_LONGEST_REORDERED = 4
"""In words."""
_READ = 3
"""The entities of one surface whose names and embeddings are read."""
_COUNTS = (0, 1, 2, 4, 8, 20, 60, 200)
_WORD_COUNTS = (0, 3, 31)
_CHARACTERS = (1, 2, 3, 4, 6, 9, 14)
_SHARES = (0.25, 0.5, 0.7, 0.85)
_COMMONNESS = (0, 3.7, 4.5, 5.5)
"""A number's value as a feature is how many of these it exceeds."""
_CASES = regex.compile(
    r"(\p{Ll}\P{Lu}*)|(\p{Lu}\P{Ll}*)|(\p{Lu}\P{Lu}*)|(\p{Lu}.*)|(.*\p{LC}.*)|(.*)", regex.DOTALL
)
"""In lower case, in capitals, with a first capital only, with more, otherwise mixed, and with no case."""
_SAME, _SAME_BUT_CASE, _SAME_WORDS, _SAME_KEY, _SAME_STEMS, _REORDERED, _LINKED, _STEMS_LINKED = range(8)
"""How close a surface is to a name. The last two are close only to what once linked to an entity."""
_OF_NO_NAME, _OF_A_NAME = 1, 2
"""What the text says that an abbreviation is short for."""
_ENDS_CLAUSE = frozenset("、，。")
"""Folding drops marks, and without spaces it would then join the words on both sides of these."""
_OPENING, _CLOSING = ".", ".!?)"
"""Matching ignores these marks, but '.NET' and 'Yahoo!' keep theirs."""


class Name(NamedTuple):
    """One name of one entity."""

    address: RowAddress
    number: int
    """Among its entity's names. The first is the entity's own, and the others are aliases."""


class Match(NamedTuple):
    """What the knowledge base has under one surface."""

    features: tuple[int, ...]
    """Those that its surface alone decides."""
    exact: int
    """How many names and links are spelt exactly so."""
    uncounted: list[Name]
    """The names that it matches of entities without counts, if it may as well be ordinary words."""
    closest: Name | None
    """The name that it is most like, unless only links are spelt so."""
    has_capital: bool
    """Whether that name has one."""
    links: int
    """How often it was linked, on a coarse scale."""
    form: str | None = None
    """The surface's dictionary form, if only that matched."""


class NameMatcher:
    """It finds the names of one view in texts of one language, and remembers each surface."""

    def __init__(self, view: View, lexicon: Lexicon | None = None) -> None:
        """With no lexicon, words match by their stems but not by their lemmas."""
        self._view = view
        self.lexicon = lexicon
        self.match = cache(self._match)

    def find(self, text: str, units: Units) -> tuple[Matches, list[Match]]:
        """Return the matches as the span model reads them, and what each one matched."""
        offsets = units.offsets.tolist()
        word_counts = self._word_counts(units.texts) * units.is_word
        in_names = word_counts > 0
        if self.lexicon:
            in_names |= self._word_counts(list(map(self.lexicon.lemma, units.texts))) > 0
        found = dict(self._with_marks(text, units, *each) for each in self._walk(text, units, in_names))
        catalogue = self._catalogue_features()
        defined = definitions(text, ((offsets[first][0], offsets[last][1]) for first, last in found))
        meanings = dict[Span, int]()
        for span, long_form in _abbreviations(text, units, defined):
            match = self.match(long_form, True)
            meanings[span] = _OF_A_NAME if match else _OF_NO_NAME
            found |= {span: match} if match and span not in found else {}
        features = [
            (
                *match.features,
                min(5, last - first),
                bisect_left(_CHARACTERS, offsets[last][1] - offsets[first][0]),
                meanings.get((first, last), 0),
                *catalogue,
            )
            for (first, last), match in found.items()
        ]
        spans = np.array([(first, last + 1) for first, last in found], np.int32).reshape(-1, 2)
        table = np.array(features, np.int8).reshape(-1, len(MATCH_FEATURES))
        words = np.column_stack([word_counts, self._dictionary_features(units)])
        return Matches(spans, table, words), list(found.values())

    def _catalogue_features(self) -> tuple[int, int]:
        """How many of the names' words are ordinary, and how many the dictionary has. 0 is 'not known'."""
        if not (self.lexicon and self.lexicon.has_dictionary):
            return 0, 0
        shares = CatalogueSample.of(self._view).word_shares(self.lexicon)
        return 1 + bisect_left(_SHARES, shares.ordinary), 1 + bisect_left(_SHARES, shares.known)

    def _dictionary_features(self, units: Units) -> np.ndarray:
        """[units, 2]: the kind of each word, and how common it is. 0 is 'not known'."""
        features = np.zeros((len(units), 2), np.int8)
        lexicon = self.lexicon
        if lexicon and lexicon.has_dictionary:
            for at in np.flatnonzero(units.is_word).tolist():
                word = units.texts[at]
                features[at] = 1 + lexicon.kind(word), 1 + bisect_left(_COMMONNESS, lexicon.commonness(word))
        return features

    def _with_marks(self, text: str, units: Units, first: int, last: int, match: Match) -> tuple[Span, Match]:
        """A match takes in a mark beside it if more names and links are spelt with it than without."""
        for left, right, marks in ((1, 0, _OPENING), (0, 1, _CLOSING)):
            beside = first - 1 if left else last + 1
            if (
                0 <= beside < len(units)
                and units.texts[beside] in marks
                and not units.gaps[first if left else beside]
            ):
                marked = self.match(
                    text[units.offsets[first - left, 0] : units.offsets[last + right, 1]], False
                )
                if marked and marked.exact > match.exact:
                    first -= left
                    last += right
                    match = marked
        return (first, last), match

    def _walk(self, text: str, units: Units, in_names: np.ndarray) -> Iterator[tuple[int, int, Match]]:
        """The first and last unit of each match. A span grows for as long as it may still become a name."""
        offsets = units.offsets.tolist()
        gaps = units.gaps.tolist()
        is_word = units.is_word.tolist()
        closed = ((units.gaps == BREAK) | units.is_url).tolist()
        slight = [len(unit) <= 3 and unit in word_list("en/function-words") for unit in units.texts]
        for first in np.flatnonzero(units.is_word).tolist():
            stop_if_abandoned()
            began = True
            reorderable = not slight[first]
            words = 0
            for last in range(first, min(first + LONGEST_SPAN, len(units))):
                if last > first and (closed[last] or units.texts[last] in _ENDS_CLAUSE):
                    break
                if not is_word[last] and (gaps[last] or units.texts[last] not in "+#"):
                    reorderable &= units.texts[last] == "-"
                    continue
                surface = text[offsets[first][0] : offsets[last][1]]
                words += 1
                begins = began and self._view.begins_a_name(surface)
                loosely = words == 1 or not (slight[first] or slight[last])
                if (begins or (loosely and (began or reorderable))) and (
                    match := self.match(surface, loosely)
                ):
                    yield first, last, match
                reorderable &= (
                    bool(in_names[last]) and words < _LONGEST_REORDERED and len(units.texts[last]) > 1
                )
                began = begins
                if not (began or reorderable):
                    break

    def _match(self, surface: str, loosely: bool) -> Match | None:
        """With `loosely`, 'mice' matches 'mouse'. To the span model, that is a match of the stems."""
        match = self._look_up(surface, loosely)
        if match or not loosely or not self.lexicon:
            return match
        form = self.lexicon.lemmas(surface)
        match = self._look_up(form, True) if form != surface else None
        if match is None or match.closest is None:
            return None
        return match._replace(features=(max(_SAME_STEMS, match.features[0]), *match.features[1:]), form=form)

    def _look_up(self, surface: str, loosely: bool) -> Match | None:
        """With `loosely`, a name with the same stems will do where no name is equal once folded."""
        folded = self._view.name_matches(surface)
        named = {address: match for address, match in folded.items() if match.named}
        stemmed = self._view.stem_matches(surface) if loosely and not named else {}
        named = named or {address: match for address, match in stemmed.items() if match.named}
        matches = folded or stemmed
        if not matches:
            return None
        best = sorted(named, key=lambda address: _precedence(named[address]))[:_READ]
        spellings = [self._closest_name(surface, address) for address in best]
        closeness, name, closest = min(
            spellings, default=(_LINKED if folded else _STEMS_LINKED, surface, None)
        )
        uncounted = [spelt for _, _, spelt in spellings if self._view.fact(spelt.address, "links") is None]
        exact_links = sum(match.exact_links for match in folded.values())
        weight = max(match.weight for match in matches.values())
        links = bisect_left(_COUNTS, sum(match.links for match in matches.values()))
        features = (
            closeness,
            6 * _case(name) + _case(surface),
            2 + max(-2, min(2, len(fold(surface)) - len(fold(name)))),
            links,
            bisect_left(_COUNTS, exact_links),
            0 if weight < 0 else 1 + bisect_left(_COUNTS, weight),
            min(3, (len(matches) - 1).bit_length()),
            2 * bool(uncounted) + bool(closest and self._view.fact(closest.address, "is_place")),
        )
        is_plain = " " not in surface or not any(map(str.isupper, surface[1:]))
        return Match(
            features=features,
            exact=exact_links + (closeness == _SAME),
            uncounted=uncounted if is_plain else [],
            closest=closest,
            has_capital=name != name.lower(),
            links=links,
        )

    def _closest_name(self, surface: str, address: RowAddress) -> tuple[int, str, Name]:
        table = self._view.parts[address.part].shard.name_table
        names = table.texts["name"][table.of_rows(slice(address.row, address.row + 1))].to_pylist()
        numbered = [*enumerate(names), *enumerate(map(unqualified, names[:1]))] or [(0, surface)]
        (closeness, name), number = min((_closeness(surface, name), number) for number, name in numbered)
        return closeness, name, Name(address, number)

    def _word_counts(self, units: list[str]) -> np.ndarray:
        """How many names hold each unit as one of their words, on a coarse scale."""
        texts = dict.fromkeys(units)
        words = list(dict.fromkeys(word for text in texts for word in fold(text)))
        hashes = word_terms(words)
        counts = np.zeros(len(words))
        for part in self._view.parts.values():
            grams = part.shard.name_table.grams
            firsts, sizes = grams.lists(hashes)
            sizes = sizes.clip(max=2 * _WORD_COUNTS[-1])
            names = grams.postings[ranges(firsts, sizes)]
            is_live = part.searched_names.mask[names]
            counts += np.bincount(np.repeat(np.arange(len(words)), sizes), is_live, len(words))
        steps = dict(zip(words, np.searchsorted(_WORD_COUNTS, counts).tolist(), strict=True))
        least = {text: min((steps[word] for word in fold(text)), default=0) for text in texts}
        return np.array([least[text] for text in units], np.int8)


def _abbreviations(text: str, units: Units, defined: dict[str, str]) -> Iterator[tuple[Span, str]]:
    """The first and last unit of each use of an abbreviation that the text defines, and its long form."""
    for first in range(len(units)) if defined else ():
        for last in range(first, min(first + 3, len(units))):
            surface = text[units.offsets[first, 0] : units.offsets[last, 1]]
            long_form = defined.get(surface) or defined.get(surface.removesuffix("s"))
            if long_form:
                yield (first, last), long_form


def _precedence(match: NameMatch) -> tuple[bool, bool, float]:
    """An entity that was just registered comes before its famous namesakes."""
    return match.weight >= 0, not match.exact_alias, -match.weight


def _closeness(surface: str, name: str) -> tuple[int, str]:
    written = " ".join(surface.split())
    if written.casefold() == name.casefold():
        return _SAME if written == name else _SAME_BUT_CASE, name
    if folded_key(surface) == folded_key(name):
        return _SAME_WORDS if fold(surface) == fold(name) else _SAME_KEY, name
    if stem_key(surface) == stem_key(name):
        return _SAME_STEMS if stems(surface) == stems(name) else _REORDERED, name
    return _LINKED, surface


def _case(name: str) -> int:
    return _CASES.fullmatch(name).lastindex - 1
