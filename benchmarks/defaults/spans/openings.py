"""Single sentences. The capital of their first word says nothing, so only its meaning can make it a name."""

from collections import Counter
from collections.abc import Iterable, Iterator
from random import Random

import regex

from defaults.spans.wikipedia import Wikipedia
from kbexpand.training.spans.labelled import OTHER, PERSON, Label, Labelled

_SENTENCE = regex.compile(r"(?<=\n|[a-z]{3}\. )([A-Z][a-z]+)( [a-z][a-z ,'-]{10,90}[a-z]{3}\.)(?=\s)")
"""It has no other capital, so it needs no tagger."""
_SUBJECT = regex.compile(r"(?:The )?((?:\p{Lu}\w+ )+)(?:\(|is |was )")
_PRONOUNS = {"He": PERSON, "She": PERSON, "It": OTHER}
_PER_WORD = 2


def named_openings(pages: Iterable[dict], wikipedia: Wikipedia, draw: Random) -> Iterator[Labelled]:
    """Sentences that opened with a pronoun, in whose place stands the page's own name. One of each page."""
    for page in pages:
        found = [pair for pair in _SENTENCE.findall(page["text"]) if pair[0] in _PRONOUNS]
        if found and (subject := _SUBJECT.match(page["text"])):
            (pronoun, rest), words = draw.choice(found), subject[1].split()
            kind, whole = _PRONOUNS[pronoun], " ".join(words)
            # Mostly one word, as "Curie" for Marie Curie and "Golden" for the Golden Gate Bridge.
            name = whole if draw.random() < 0.3 else words[-1 if kind == PERSON else 0]
            yield Labelled(name + rest, [Label(0, len(name), kind, about=wikipedia.about(whole))])


def plain_openings(pages: Iterable[dict], wikipedia: Wikipedia) -> Iterator[Labelled]:
    """Sentences that open with an ordinary word, which their page never uses as a name. Few of each word."""
    seen = Counter[str]()
    for page in pages:
        for word, rest in _SENTENCE.findall(page["text"]):
            is_ordinary = word.lower() in wikipedia.ordinary
            if is_ordinary and seen[word] < _PER_WORD and not regex.search(rf"[\w,] {word}\b", page["text"]):
                seen[word] += 1
                yield Labelled(word + rest, [])
