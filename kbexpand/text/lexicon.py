"""What dictionaries know of a language's words: their lemmas, their kinds, and how common they are."""

import unicodedata
from enum import IntEnum
from functools import cache, lru_cache

import regex
import simplemma
import wordfreq
from simplemma.strategies import LOW_MEMORY_DICTIONARY_FACTORY, DictionaryLookupStrategy
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

from kbexpand.text.words import WORD

_DICTIONARIES = DictionaryLookupStrategy(LOW_MEMORY_DICTIONARY_FACTORY)
_REMEMBERED = 50_000
_LONGEST_WORD = 60
_PLURAL_ACRONYM = regex.compile(r"\w*\p{Lu}{2}s")
"""No dictionary lists the likes of 'CPUs'."""


class WordKind(IntEnum):
    """What the dictionary takes a word for, in whatever case it is written."""

    UNKNOWN = 0
    ORDINARY = 1
    PROPER = 2
    """It is always written with a capital, as names and German nouns are."""


class Lexicon:
    """Of one language. Where there is no dictionary for it, every word is its own lemma and is unknown."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.has_dictionary = language in SUPPORTED_LANGUAGES
        self._has_frequencies = language in wordfreq.available_languages("small")
        self.lemma = lru_cache(_REMEMBERED)(self._lemma)
        self.kind = lru_cache(_REMEMBERED)(self._kind)
        self.commonness = lru_cache(_REMEMBERED)(self._commonness)

    def _can_look_up(self, word: str) -> bool:
        return self.has_dictionary and word.isalpha() and len(word) <= _LONGEST_WORD

    def _lemma(self, word: str) -> str:
        if _PLURAL_ACRONYM.fullmatch(word):
            return word[:-1]
        return simplemma.lemmatize(word, self.language, low_memory=True) if self._can_look_up(word) else word

    def lemmas(self, text: str) -> str:
        """Return the text with each word in its dictionary form: 'alt Haus' for 'alte Häuser'."""
        return WORD.sub(lambda word: self.lemma(word[0]), text)

    def _kind(self, word: str) -> WordKind:
        key = unicodedata.normalize("NFC", word.lower())
        lemma = self._can_look_up(word) and _DICTIONARIES.get_lemma(key, self.language)
        if not lemma:
            return WordKind.UNKNOWN
        return WordKind.ORDINARY if lemma.islower() else WordKind.PROPER

    def _commonness(self, word: str) -> float:
        """Return its Zipf frequency, from 3 for one in a million to about 8. A rarer word has 0."""
        frequencies = wordfreq.get_frequency_dict(self.language, "small") if self._has_frequencies else {}
        frequency = frequencies.get(word.casefold())
        return wordfreq.freq_to_zipf(frequency) if frequency else 0.0


lexicon_of = cache(Lexicon)
