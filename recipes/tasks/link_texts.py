"""Entities under the names that Wikipedia's writers really use, such as 'Gilead' for Gilead Sciences.

Each is linked against a small catalogue that says little about it, from a text that may say little too.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from kbexpand import Document, Entity, Mention
from kbexpand.records.core import surface_counts
from kbexpand.store.snapshot import Snapshot
from kbexpand.text.folding import fold
from kbexpand.text.names import unqualified
from kbexpand.training.scorer.pages import rivals_of
from recipes.tasks.namesakes import about, described_ids, short_sentences
from recipes.tasks.variations import with_legal_form

_ABSENT, _WITH_RIVAL = 0.2, 0.35
"""The chances that the catalogue lacks the entity, and that it holds another which goes by a like name."""


def link_texts(
    view: Snapshot, count: int, random: np.random.Generator
) -> Iterator[tuple[list[Entity], Document]]:
    """Half are called by a short form of their name, and the others by the name itself."""
    entities = _named_entities(view)
    whole = [(entity, unqualified(entity.name)) for entity in entities]
    short = [(e, surface) for e, name in whole for surface in _usual_texts(e, view) if _is_in(surface, name)]
    for number in range(count):
        own = short if number % 2 else whole
        entity, surface = own[random.integers(len(own))]
        document = _told(entity, surface, random)
        rivals = _described([id_ for id_ in rivals_of(document, view)[0] if id_ != entity.id], view)
        is_absent = random.random() < _ABSENT
        held = [entities[random.integers(len(entities))]]
        if rivals and (is_absent or random.random() < _WITH_RIVAL):
            held = [rivals[random.integers(len(rivals))]]
        yield _catalogue(held + [entity] * (not is_absent), random), document


def longer_names(
    view: Snapshot, count: int, random: np.random.Generator
) -> Iterator[tuple[list[Entity], Document]]:
    """A mention that holds a listed name. 'Freddie Mercury' is no Mercury, but 'King Lear' may be Lear."""
    entities = _named_entities(view)
    same = [
        (entity, surface, [entity])
        for entity in entities
        for surface in _usual_texts(entity, view)
        if _is_in(unqualified(entity.name), surface)
    ]
    for number in range(count):
        entity, surface, held = (
            same[random.integers(len(same))] if number % 4 == 0 else _outsider(entities, view, random)
        )
        yield _catalogue(held, random), _told(entity, surface, random)


def _outsider(
    entities: Sequence[Entity], view: Snapshot, random: np.random.Generator
) -> tuple[Entity, str, list[Entity]]:
    """An entity, its name, and some others that are named by its first or last words."""
    while True:
        entity = entities[random.integers(len(entities))]
        name = unqualified(entity.name)
        words = name.split()
        cut = random.integers(len(words))
        part = " ".join(words[cut:] if random.random() < 0.5 else words[:cut])
        ids = [view.fact(address, "id") for address, match in view.name_matches(part).items() if match.named]
        if part != name and "," not in name and (others := _described(ids, view)):
            drawn = [others[n] for n in random.permutation(len(others))[: random.integers(1, 4)]]
            return entity, name, drawn + [entity] * (random.random() < 0.2)


def _described(ids: Sequence[str], view: Snapshot) -> list[Entity]:
    """One without a description is often a second id of the answer."""
    return [row.entity for _, row in sorted(view.get(ids).items()) if row.entity.description]


def _named_entities(view: Snapshot) -> list[Entity]:
    """Those with a proper name, a description and a short sentence."""
    rows = view.get(described_ids(view, 1))
    return [
        entity
        for entity in (rows[id_].entity for id_ in sorted(rows))
        if short_sentences(entity.sentences)
        and entity.name[0].isalpha()
        and not any(surface.islower() for surface in surface_counts(entity))
    ]


def _usual_texts(entity: Entity, view: Snapshot) -> Iterator[str]:
    """The texts of its links that mostly lead to it."""
    for surface, count in surface_counts(entity).items():
        if surface[0].isupper() and 2 * count > sum(m.links for m in view.name_matches(surface).values()):
            yield surface


def _is_in(part: str, whole: str) -> bool:
    letters = "".join(fold(part))
    all_letters = "".join(fold(whole))
    return len(letters) > 1 and letters != all_letters and letters in all_letters


def _catalogue(entities: Sequence[Entity], random: np.random.Generator) -> list[Entity]:
    """In some, the descriptions differ in length, and one that is missing says nothing against its entity."""
    distinct = {each.id: each for each in entities}.values()
    lengths = random.choice([0, 3, 8, 100], len(distinct), p=[0.2, 0.3, 0.25, 0.25])
    lengths[:] = lengths if random.random() < 0.5 else lengths[0]
    return [_listed(entity, words, random) for entity, words in zip(distinct, lengths, strict=True)]


def _listed(entity: Entity, words: int, random: np.random.Generator) -> Entity:
    """With so many words of its description. A company may have a legal form."""
    name = unqualified(entity.name)
    said = about(entity.description, "", "", random)
    if "company" in said:
        name = with_legal_form(name, 0.4, random)
    return Entity(id=entity.id, name=name, description=" ".join(said.split()[:words]))


def _told(entity: Entity, surface: str, random: np.random.Generator) -> Document:
    """One of its sentences. Sometimes only a few words of that, or those in the capitals of a headline."""
    sentences = short_sentences(entity.sentences)
    sentence = sentences[random.integers(len(sentences))]
    before = sentence.text[: sentence.start].split(" ")
    after = sentence.text[sentence.end :].split(" ")
    if random.random() < 0.4:
        before = before[-random.integers(1, 5) :]
        after = after[: random.integers(2, 9)]
        if random.random() < 0.3:
            before = _in_capitals(before)
            after = _in_capitals(after)
    opening = " ".join(before)
    mention = Mention(start=len(opening), end=len(opening + surface), entity=entity.id)
    return Document(text=opening + surface + " ".join(after), mentions=[mention])


def _in_capitals(words: Sequence[str]) -> list[str]:
    return [word[:1].upper() + word[1:] for word in words]
