"""Made-up knowledge bases. Each holds some of a text's names and terms, and namesakes of its other words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

import regex

from kbexpand.records.core import Entity, Location
from kbexpand.store.rows import Row
from kbexpand.store.shard import Shard
from kbexpand.store.view import View
from kbexpand.training.spans.labelled import (
    ORGANISATION,
    PART,
    PERSON,
    PLACE,
    PRODUCT,
    TERM,
    UNSURE,
    Label,
    Labelled,
    without_overlaps,
)
from kbexpand.training.spans.variants import LEGAL_FORMS

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}]+")
_JOINED = regex.compile(r"(?<=\w[^\w\s'’])\w+")
"""A word that a mark joins to the word before it."""
_SOMEWHERE = Location(lat=0, lon=0)
_MOST_FILLING = 30


def names_only(entities: Sequence[Entity]) -> View:
    """Return a view that can match names. It has no embeddings, so it is quick to build."""
    rows = [Row(entity.id, "training", entity) for entity in entities]
    return View.of([Shard.build(rows, width=1)] if rows else [])


@dataclass(frozen=True)
class Catalogues:
    """Draws catalogues. An entity's id is the text that its embedding is to be made from."""

    namesakes: Mapping[str, str]
    """For an ordinary word in lower case, the description of something that is named after it."""
    descriptions: Sequence[str]
    """Of companies, works and the like, for the words that have no namesake."""
    names: Sequence[str]
    terms: Sequence[str] = ()
    """These two fill a catalogue up with its kind, which tells the model what a mention is there."""

    def draw(self, text: Labelled, draw: Random) -> tuple[Labelled, list[Entity]]:
        """Return the text without the terms that the catalogue lacks, and a catalogue."""
        has_terms = any(label.kind == TERM for label in text.labels)
        kind = draw.choices(["names", "terms", "both"], [9, 6 * has_terms, 5])[0]
        of_names = 0 if kind == "terms" else draw.choice([0, 0.2, 0.5, 0.8, 1])
        of_terms = 0 if kind == "names" else draw.choice([0.15, 0.5, 1])

        def key(label: Label) -> tuple[bool, str]:
            return not label.is_name, label.name or text.surface(label)

        keys = dict.fromkeys(key(label) for label in text.labels if label.kind != UNSURE)
        held = {
            (is_term, name) for is_term, name in keys if draw.random() < (of_terms if is_term else of_names)
        }
        terms = [label for label in text.labels if label.kind == TERM and key(label) in held]
        others = [label for label in text.labels if label.kind not in (TERM, PART)]
        labels = without_overlaps([*others, *sorted(terms, key=lambda term: term.start - term.end)])
        parts = [label._replace(kind=TERM) for label in text.labels if label.kind == PART]
        listed = {key(x): x for x in (*parts, *labels) if x.kind != UNSURE and key(x) in held}
        entities = [self._entity(label, text.surface(label), draw) for label in listed.values()]
        if kind != "terms":
            entities += self._distractors(text, labels, draw.random() < 0.15, draw)
        entities += self._filling(kind, text.text.lower(), draw)
        return replace(text, labels=labels), with_counts(entities, draw)

    def _filling(self, kind: str, text: str, draw: Random) -> list[Entity]:
        """Entities that the text does not name. Some catalogues of names, as of films, have only words."""
        words = [word.title() for word in draw.sample(self._words, min(len(self._words), _MOST_FILLING))]
        of_names: list[list[Sequence[str]]] = [[self.names], [self.names], [self.names, words], [words]]
        kinds: dict[str, list[Sequence[str]]] = {
            "names": draw.choice(of_names),
            "terms": [self.terms],
            "both": [self.names, self.terms],
        }
        pools = kinds[kind]
        drawn = (draw.choice(pools) for _ in range(draw.choice([0, 4, 12, _MOST_FILLING])))
        names = dict.fromkeys(draw.choice(pool) for pool in drawn if pool)
        return [Entity(id=name, name=name) for name in names if name.lower()[:5] not in text]

    @cached_property
    def _words(self) -> list[str]:
        return list(self.namesakes)

    def _brand(self, draw: Random) -> str:
        return draw.choice(self.names).split()[0]

    def _entity(self, label: Label, surface: str, draw: Random) -> Entity:
        if label.kind == TERM:
            name = label.name or surface
            about = label.about if draw.random() < 0.7 else ""
            written = _term_as_listed(surface if draw.random() < 0.5 else name, draw)
        else:
            name = surface
            about = label.about or (self.namesakes.get(surface.lower(), "") if label.kind != PLACE else "")
            written = self._name_as_listed(label.name or surface, label.kind, draw)
        entity = Entity(id=f"{name}: {about}" if about else name, name=written)
        if draw.random() < 0.15:
            entity.name = draw.choice(self.terms if label.kind == TERM and self.terms else self.names)
            entity.aliases = [written]
        entity.location = _SOMEWHERE if label.kind == PLACE and draw.random() < 0.6 else None
        return entity

    def _name_as_listed(self, name: str, kind: str, draw: Random) -> str:
        words = name.split()
        chance = draw.random()
        if chance < 0.07:
            return name.upper()
        if chance < 0.1:
            return name.lower()
        if kind == PERSON and len(words) == 2 and chance < 0.3:
            return f"{words[1]}, {words[0]}"
        if kind in (ORGANISATION, PERSON) and chance < 0.45 and name.isascii():
            return name + draw.choice(LEGAL_FORMS) if chance < 0.37 else f"{name} {self._brand(draw)}"
        if kind == PRODUCT and chance < 0.45:
            return f"{self._brand(draw)} {name}"
        return name

    def _distractors(
        self, text: Labelled, labels: list[Label], places: bool, draw: Random
    ) -> Iterator[Entity]:
        """Entities that are named like a word of the text which does not mention them."""
        chance = draw.choice([0.1, 0.3] if places else [0, 0.04, 0.08, 0.2])
        taken = {text.surface(label).lower().removesuffix("s") for label in labels}
        joined = set(_JOINED.findall(text.text))
        for word in dict.fromkeys(_words(text.text, draw)):
            appeal = 4 if word[0].isupper() or word in joined else 0.4 if len(word) < 4 else 1
            if draw.random() < appeal * chance and word.lower().removesuffix("s") not in taken:
                # Without case or description, only being a place tells such a namesake from the word itself.
                yield self._namesake(
                    word, places or (word.lower() == word.upper() and draw.random() < 0.8), draw
                )

    def _namesake(self, word: str, is_place: bool, draw: Random) -> Entity:
        name = word.title()
        about = self.namesakes.get(word.lower()) or Random(name).choice(self.descriptions)
        entity = Entity(
            id=name if draw.random() < (0.6 if is_place else 0.1) else f"{name}: {about}", name=name
        )
        if len(name) < 6 and draw.random() < 0.25:
            entity.name = name.upper()
            entity.id = draw.choice([name, entity.id])
        elif not is_place and name.isascii() and draw.random() < 0.2:
            entity.name = name + draw.choice(LEGAL_FORMS)
        entity.location = _SOMEWHERE if is_place else None
        return entity


def _words(text: str, draw: Random) -> Iterator[str]:
    """Words, some pairs of them, and short runs of the scripts that have no spaces."""
    for match in regex.finditer(r"\w+(?=( \w{2,})?)", _UNSPACED.sub("\n", text)):
        is_pair = match[1] and match[0].islower() == match[1].islower() and draw.random() < 0.06
        yield match[0] + match[1] if is_pair else match[0]
    for run in _UNSPACED.findall(text):
        yield from (
            run[at : at + draw.choice([1, 2, 2, 2, 3])] for at in range(len(run)) if draw.random() < 0.5
        )


def _term_as_listed(term: str, draw: Random) -> str:
    """'Kidney stone', 'Kidney Stones' or 'Stone, Kidney', as thesauri have it."""
    words = term.split()
    chance = draw.random()
    if 1 < len(words) <= 4 and chance < 0.2:
        term = f"{words[-1]}, {' '.join(words[:-1])}"
    elif chance < 0.4 and regex.search(r"[a-z]{3}[^sy]$", term):
        term += "s"
    elif chance < 0.7 and regex.search(r"[a-z]{2}[^siue]s$", term):
        term = term[:-1]
    if not term[1:].islower():
        return term
    return draw.choice([term.lower(), term.lower(), term.capitalize(), term.title(), term.title()])


def with_counts(entities: list[Entity], draw: Random) -> list[Entity]:
    """Most catalogues know nothing of how often their entities are mentioned. Some do."""
    chance = draw.random()
    for entity in entities:
        number = int(2 ** draw.uniform(0, 12))
        if chance < 0.2 and draw.random() < 0.8:
            entity.popularity = number
        elif 0.2 < chance < 0.3 and draw.random() < 0.8:
            entity.counts = {"training": {entity.name: number}}
    return entities
