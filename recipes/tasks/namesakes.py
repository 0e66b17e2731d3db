"""Namesakes that only the mention's own sentence tells apart.

A little-known entity takes a famous one's name, in its description and in a sentence that mentions it. So the
name's fame, and the name's own embedding, say nothing of which is meant.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import regex

from kbexpand import Document, Entity, Mention, Sentence
from kbexpand.records.core import surface_counts
from kbexpand.store.snapshot import Snapshot
from kbexpand.text.names import unqualified
from recipes.tasks.variations import carried

_KEPT = 3
"""Of the famous entity's sentences, those that it may keep as evidence. Its mention comes from the others."""
_LONGEST = 220


def swapped(
    view: Snapshot, count: int, random: np.random.Generator
) -> Iterator[tuple[Entity, Entity, list[Document]]]:
    """A famous entity, its new namesake, and a document about each."""
    rare = described_ids(view, 1, 5)
    famous = described_ids(view, 9)
    for ids in zip(random.choice(famous, count), random.choice(rare, count), strict=True):
        old, new = (view.entity_row(id_).entity for id_ in ids)
        name = unqualified(old.name)
        former = unqualified(new.name)
        sentences = [short_sentence(old.sentences[_KEPT:], random), short_sentence(new.sentences, random)]
        if not all(sentences) or len(name.split()) > 2:
            continue
        described = [
            about(old.description, name, name, random),
            about(new.description, former, name, random),
        ]
        counts = {"own": {name: surface_counts(old).total() * int(random.choice([1, 10, 100]))}}
        kept = {"counts": counts, "sentences": old.sentences[: random.choice([0, _KEPT])]}
        pair = (
            Entity(id=old.id, name=name, description=described[0], **(kept if random.random() < 0.5 else {})),
            Entity(id=new.id, name=name, description=described[1]),
        )
        others = [view.entity_row(id_).entity.sentences[0].text for id_ in random.choice(rare, 2)]
        yield (
            *pair,
            [told(s, name, entity.id, others, random) for s, entity in zip(sentences, pair, strict=True)],
        )


def described_ids(view: Snapshot, fewest: int, most: float = math.inf) -> list[str]:
    """Of the entities that have a description, and so many sentences."""
    table = view.entities("id", "described", "evidence").sort_by("id").to_pylist()
    return [row["id"] for row in table if row["described"] and fewest <= row["evidence"] <= most]


def short_sentences(sentences: Sequence[Sentence]) -> list[Sentence]:
    return [sentence for sentence in sentences if 30 < len(sentence.text) < _LONGEST]


def short_sentence(sentences: Sequence[Sentence], random: np.random.Generator) -> Sentence | None:
    """Return one of the short ones, if there is any."""
    fitting = short_sentences(sentences)
    return fitting[random.integers(len(fitting))] if fitting else None


def about(description: str, former: str, name: str, random: np.random.Generator) -> str:
    """A user's description seldom repeats the name, as Wikipedia's does."""
    first = description.partition(". ")[0]
    for verb in (" is ", " was ", " are "):
        if verb in first and random.random() < 0.7:
            return first.partition(verb)[2].capitalize()
    return description.replace(former, name)


def told(
    sentence: Sentence, name: str, id_: str, others: Sequence[str], random: np.random.Generator
) -> Document:
    """Sometimes after sentences that are about something else."""
    before = " ".join(
        [*random.permutation(others)[: random.choice([0, 0, 1, 2])], sentence.text[: sentence.start]]
    )
    mention = Mention(start=len(before), end=len(before + name), entity=id_)
    return Document(text=before + name + sentence.text[sentence.end :], mentions=[mention])


def shortened(
    view: Snapshot, count: int, random: np.random.Generator
) -> Iterator[tuple[list[Entity], Document]]:
    """A name in full, and then one of its words, which is also another entity's whole name.

    The word mostly means the first entity again. Sometimes its sentence is about the other.
    """
    ids = described_ids(view, 2)
    for pair in random.choice(ids, (count, 2)).tolist():
        long, other = (view.entity_row(id_).entity for id_ in pair)
        name = unqualified(long.name)
        words = name.split()
        meant = long if random.random() < 0.8 else other
        first = short_sentence(long.sentences[:1], random)
        second = short_sentence(meant.sentences[1:], random)
        if not (
            first and second and 1 < len(words) < 4 and (word := words[random.choice([0, -1])]).istitle()
        ):
            continue
        entities = [
            Entity(
                id=long.id,
                name=name,
                aliases=[word] * (random.random() < 0.5),
                description=about(long.description, name, name, random),
            ),
            Entity(
                id=other.id,
                name=word,
                description=about(other.description, unqualified(other.name), word, random),
            ),
        ]
        opening = told(first, name, long.id, [], random)
        closing = told(second, word, meant.id, [], random)
        moved = len(opening.text) + 1
        (short,) = closing.mentions
        mentions = [
            *opening.mentions,
            Mention(start=short.start + moved, end=short.end + moved, entity=meant.id),
        ]
        yield entities, Document(text=f"{opening.text} {closing.text}", mentions=mentions)


def bystanders(
    view: Snapshot, count: int, random: np.random.Generator
) -> Iterator[tuple[list[Entity], Document]]:
    """Spans that are near an entity without being it.

    They are other words of its sentence, above all those of its description, or a stranger with its surname.
    """
    ids = described_ids(view, 2)
    for drawn in random.choice(ids, (count, 3)).tolist():
        own, *others = (view.entity_row(id_).entity for id_ in drawn)
        name = unqualified(own.name)
        entities = []
        sentence = short_sentence(own.sentences, random)
        if not sentence:
            continue
        for entity in (own, *others[: random.integers(3)]):
            said = about(entity.description, "", "", random) * (random.random() < 0.8)
            entities.append(Entity(id=entity.id, name=unqualified(entity.name), description=said))
        words = name.split()
        if len(words) == 2 and name.istitle() and random.random() < 0.5:
            stranger = f"{others[0].name.split()[0]} {words[1]}"
            yield entities, carried([(stranger, None), (words[1], None)], random)
            continue
        document = told(sentence, name, own.id, [], random)
        spans = [m for m in regex.finditer(r"\p{L}{3,}", document.text) if m[0].lower() not in name.lower()]
        odds = np.array([1 + 4 * m[0].istitle() + 10 * (m[0] in own.description) for m in spans], float)
        for number in (
            random.choice(len(spans), min(2, len(spans)), replace=False, p=odds / odds.sum()) if spans else ()
        ):
            document.mentions.append(
                Mention(start=spans[number].start(), end=spans[number].end(), entity=None)
            )
        yield entities, document
