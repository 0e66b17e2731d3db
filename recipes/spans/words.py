"""Labels for the words that a set leaves unlabelled, from the dictionary and from how a corpus uses them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import regex

from kbexpand.records.mention_types import OTHER as NO_PLACE
from kbexpand.text.lexicon import WordKind, lexicon_of
from kbexpand.training.spans.labelled import PART, TERM, UNSURE, Label, Labelled

_WORD = regex.compile(r"\w+")
_WITH_CAPITAL = regex.compile(r"\w*\p{Lu}\w*(?:-\d+)?")
_OPENS_SENTENCE = regex.compile(r"(?<=^|[.!?:] |\n)")
_FOLLOWS_HYPHEN = regex.compile(r"(?<=\w-)")
_AFTER_DETERMINER = regex.compile(
    r"(?i:\b(?:[dk]?ein|mein|sein|ihr|unser|dies|jed|viel|all|zwei|drei)(?:e[mnrs]?)?) "
    r"(?:\p{Ll}+e[mnrs]? )?(\w+)"
)
_LEAST_DETERMINED = 0.05
_FUNCTION_WORD = 5.8
"""The Zipf frequency above which a word is no name."""


def german_nouns(texts: Iterable[str]) -> set[str]:
    """Return the lemmas of common nouns. Unlike names, they often follow words such as 'ein' and 'mein'."""
    german = lexicon_of("de")
    uses = Counter[str]()
    determined = Counter[str]()
    for text in texts:
        uses.update(german.lemma(word) for word in _WORD.findall(text) if word.istitle())
        determined.update(german.lemma(word) for word in _AFTER_DETERMINER.findall(text) if word.istitle())
    return {
        lemma
        for lemma, count in determined.items()
        if lemma.istitle()
        and len(lemma) > 2
        and german.kind(lemma)
        and count > _LEAST_DETERMINED * uses[lemma]
    }


def with_other_names(text: Labelled, language: str, nouns: set[str]) -> Labelled:
    """Return it with an unsure label on each other word that may be a name, since it has a capital."""
    lexicon = lexicon_of(language)
    unsure = []
    for word in _WITH_CAPITAL.finditer(text.text):
        is_first = word[0].istitle() and _OPENS_SENTENCE.match(text.text, word.start())
        is_ordinary = is_first and lexicon.kind(word[0]) == WordKind.ORDINARY
        is_ordinary = is_ordinary or (word[0].istitle() and lexicon.commonness(word[0]) > _FUNCTION_WORD)
        if not (is_ordinary or (nouns and lexicon.lemma(word[0]) in nouns)):
            unsure.append(Label(*word.span(), UNSURE))
    return _with(text, unsure)


def with_english_terms(text: Labelled, terms: Mapping[str, Label]) -> Labelled:
    """Return it with a label wherever it has one of these terms, which are in lower case."""
    words = list(_WORD.finditer(text.text))
    found = []
    for at, word in enumerate(words):
        for last in words[at : at + 3]:
            term = terms.get(text.text[word.start() : last.end()].lower())
            if term:
                kind = PART if _FOLLOWS_HYPHEN.match(text.text, word.start()) else TERM
                found.append(term._replace(start=word.start(), end=last.end(), kind=kind))
    return _with(text, found)


def nouns_in(text: str, nouns: set[str], descriptions: Mapping[str, str]) -> Iterator[Label]:
    """Yield a label for each of these German nouns, in any inflection."""
    german = lexicon_of("de")
    for word in _WORD.finditer(text):
        lemma = german.lemma(word[0]) if word[0].istitle() else ""
        if lemma in nouns and not _FOLLOWS_HYPHEN.match(text, word.start()):
            yield Label(*word.span(), TERM, lemma, descriptions.get(lemma.lower(), ""), (NO_PLACE,))


def with_german_terms(text: Labelled, nouns: set[str], descriptions: Mapping[str, str]) -> Labelled:
    """Return it with a label on each of these nouns."""
    return _with(text, nouns_in(text.text, nouns, descriptions))


def _with(text: Labelled, labels: Iterable[Label]) -> Labelled:
    new = [label for label in labels if not any(map(label.overlaps, text.labels))]
    return replace(text, labels=text.labels + new)
