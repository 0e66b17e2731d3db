"""Tasks in which every mention is labelled, so that they teach which spans are no mentions.

A document's `optional` spans may or may not be mentions, and teach nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from random import Random

import numpy as np
import regex

from kbexpand import Document, Entity, Mention
from kbexpand.linking.mentions.name_matching import NameMatcher
from kbexpand.model.batch import without_overlaps
from kbexpand.model.spans.units import Units
from kbexpand.records.core import Location, surface_counts
from kbexpand.records.mention_types import labelled_types
from kbexpand.store.snapshot import Snapshot
from kbexpand.text.lexicon import lexicon_of
from kbexpand.text.names import unqualified
from kbexpand.text.words import sentence_starts
from kbexpand.training.scorer.tasks import Task
from kbexpand.training.spans.labelled import OTHER, UNSURE, Label, Labelled
from kbexpand.training.spans.variants import retyped
from recipes.spans.words import german_nouns, nouns_in
from recipes.tasks.catalogues import answers

Generator = np.random.Generator

_PRESENT = 0.75
"""The share of a text's answers that a small catalogue holds."""
_COMMON = 4.5
"""The Zipf frequency of a word such as 'island'."""
_CASES = (str, str, str, str.lower, str.title, str.capitalize)
_CAPITAL_INSIDE = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\w+")
_UNSPACED_RUN = regex.compile(r"\p{Han}{2,3}|[\p{Katakana}ー]{3,}")
_SOMEWHERE = Location(lat=0, lon=0)


def excerpt(document: Document, length: int, random: Generator) -> Document:
    """Return whole sentences around one of its mentions, of about so many characters."""
    mention = document.mentions[random.integers(len(document.mentions))]
    cuts = [*sentence_starts(document.text), len(document.text)]
    start = max(cut for cut in cuts if cut <= max(0, mention.start - random.integers(length)))
    end = min(cut for cut in cuts if cut >= min(len(document.text), max(mention.end, start + length)))

    def moved(spans: Iterable[dict]) -> list[dict]:
        inside = (span for span in spans if start <= span["start"] and span["end"] <= end)
        return [span | {"start": span["start"] - start, "end": span["end"] - start} for span in inside]

    fields = document.model_dump(exclude_unset=True)
    return Document(
        text=document.text[start:end],
        mentions=moved(fields["mentions"]),
        optional=moved(fields.get("optional", ())),
    )


def of_names(documents: Iterable[Document], view: Snapshot) -> list[Document]:
    """Return documents in which only proper nouns are labelled, with the outermost of those that nest.

    What is optional is a title that the encyclopaedia lacks, an uncommon term that it links, and an
    unlabelled word with a capital inside a sentence, such as an adjective of nationality.
    """
    matcher = NameMatcher(view)
    english = lexicon_of("en")
    found = []
    for document in documents:
        text = document.text
        spans = [(mention.start, mention.end) for mention in document.mentions]
        longest_first = sorted(range(len(spans)), key=lambda number: spans[number][0] - spans[number][1])
        mentions = [document.mentions[number] for number in sorted(without_overlaps(spans, longest_first))]
        held = view.resolve({mention.entity for mention in mentions if mention.entity})
        sure = [mention for mention in mentions if mention.entity is None or mention.entity in held]
        optional = [(mention.start, mention.end) for mention in mentions if mention not in sure]
        for start, end in _matches(text, matcher):
            surface = text[start:end]
            links = sum(match.exact_links for match in view.name_matches(surface).values())
            if surface.islower() and links and min(map(english.commonness, surface.split())) < _COMMON:
                optional.append((start, end))
        for word in _CAPITAL_INSIDE.finditer(text):
            if not any(start < word.end() and word.start() < end for start, end in spans):
                optional.append(word.span())
        found.append(Document(text=text, mentions=sure, optional=_spans(optional)))
    return found


def small_catalogues(
    documents: Sequence[Document], view: Snapshot, count: int, random: Generator
) -> Iterator[Task]:
    """Yield excerpts against most of their answers, and some namesakes of their other words."""
    labelled = [document for document in documents if document.mentions]
    for _ in range(count):
        drawn = random.choice(len(labelled), random.choice([1, 2, 4]))
        excerpts = [excerpt(labelled[number], random.choice([1, 300, 800]), random) for number in drawn]
        right = {id_ for text in excerpts for mention in text.mentions for id_ in answers(mention)}
        namesakes = {id_ for text in excerpts for id_ in _namesakes(text, view)} - right
        ids = [id_ for id_ in sorted(right) if random.random() < _PRESENT]
        rows = view.get(random.permutation(sorted(namesakes))[:40].tolist())
        ids += random.permutation(sorted(id_ for id_, row in rows.items() if not _is_term(row.entity)))[
            : random.choice([2, 6, 20])
        ].tolist()
        entities = _as_listed([row.entity for _, row in sorted(view.get(ids).items())], random)
        draw = Random(int(random.integers(2**32)))
        yield Task(documents=[_retyped(text, draw) for text in excerpts], added=entities, alone=True)


def _namesakes(document: Document, view: Snapshot) -> Iterator[str]:
    """Yield the ids of the entities that have the name of a span that is sure to be no mention of them."""
    optional = document.model_extra["optional"]
    for start, end in _matches(document.text, NameMatcher(view)):
        if not any(span["start"] < end and start < span["end"] for span in optional):
            for address, match in view.stem_matches(document.text[start:end]).items():
                if match.named:
                    yield view.fact(address, "id")


def topical_catalogues(view: Snapshot, count: int, random: Generator) -> Iterator[Task]:
    """Yield Wikipedia's entities of one field, be they terms or names, with sentences that link to them."""
    ids = sorted(row["id"] for row in view.entities("id", "evidence").to_pylist() if row["evidence"])
    seeds = [row for _, row in sorted(view.get(random.choice(ids, 12 * count).tolist()).items())]
    terms = [row for row in seeds if _is_term(row.entity)]
    chosen = [terms[number] for number in random.permutation(len(terms))[: 2 * count // 3]]
    chosen += [seeds[number] for number in random.permutation(len(seeds))[: count - len(chosen)]]
    for seed in chosen:
        (nearest,) = view.nearest(seed.vectors.description[None].astype(np.float32), 200)
        near = [view.fact(address, "id") for address in nearest]
        rows = view.get(near)
        alike = [rows[id_].entity for id_ in near if _is_term(rows[id_].entity) == _is_term(seed.entity)]
        members = alike[: random.choice([2, 5, 15, 60])]
        documents = [
            _linking(entity, members)
            for entity in members[:15]
            if entity.sentences and entity.sentences[0].text
        ]
        held = [entity for entity in members if random.random() < _PRESENT] or members
        yield Task(documents=documents, added=_as_listed(held, random), alone=True)


def _linking(entity: Entity, members: Sequence[Entity]) -> Document:
    """Return a sentence that links to the entity.

    A page links a name once. So the members' names count as mentions too where they are terms, and whatever
    else has linked to a member is optional.
    """
    sentence = entity.sentences[0]
    text = sentence.text
    mentions = [Mention(start=sentence.start, end=sentence.end, entity=entity.id)]
    for member in sorted(filter(_is_term, members), key=lambda member: -len(member.name)):
        for match in regex.finditer(rf"(?i)(?<!\w-)\b{regex.escape(unqualified(member.name))}s?\b", text):
            mentions.append(Mention(start=match.start(), end=match.end(), entity=member.id))
    kept = without_overlaps([(mention.start, mention.end) for mention in mentions], range(len(mentions)))
    mentions = [mentions[number] for number in kept]
    surfaces = {surface for member in members for surface in surface_counts(member)}
    optional = [
        match.span()
        for match in regex.finditer(r"(?<!\w-)\b\L<surfaces>", text, surfaces=surfaces, overlapped=True)
        if not any(mention.start < match.end() and match.start() < mention.end for mention in mentions)
    ]
    return Document(text=text, mentions=mentions, optional=_spans(optional))


def gazetteers(documents: Sequence[Document], count: int, random: Generator) -> Iterator[Task]:
    """Yield Japanese sentences against most of their names, and places that are named like other letters."""
    named = [document for document in documents if document.mentions]
    for _ in range(count):
        entities = {}
        texts = []
        for number in random.choice(len(named), random.choice([1, 3, 8])):
            text = named[number].text
            mentions = []
            for mention in named[number].mentions:
                name = text[mention.start : mention.end]
                mentions.append(Mention(start=mention.start, end=mention.end, entity=name))
                if random.random() < _PRESENT:
                    is_place = labelled_types(mention)[0] != "OTHER"
                    entities[name] = Entity(id=name, name=name, location=_SOMEWHERE if is_place else None)
            for run in _UNSPACED_RUN.findall(text, overlapped=True):
                if random.random() < 0.15:
                    entities.setdefault(run, Entity(id=run, name=run, location=_SOMEWHERE))
            texts.append(Document(text=text, mentions=mentions))
        yield Task(documents=texts, added=list(entities.values()), alone=True)


def german_terms(documents: Sequence[Document], count: int, random: Generator) -> Iterator[Task]:
    """Yield German sentences against some of their common nouns, among others. Each use is a mention."""
    nouns = german_nouns(document.text for document in documents)
    sentences = [sentence for document in documents for sentence in Labelled(document.text, []).sentences()]
    for _ in range(count):
        texts = []
        for number in random.choice(len(sentences), random.choice([1, 3, 6])):
            text = sentences[number].text
            mentions = [Mention(start=x.start, end=x.end, entity=x.name) for x in nouns_in(text, nouns, {})]
            texts.append(Document(text=text, mentions=mentions))
        names = {mention.entity for text in texts for mention in text.mentions if random.random() < 0.5}
        names.update(random.choice(sorted(nouns), random.choice([2, 8, 30])).tolist())
        yield Task(documents=texts, added=[Entity(id=name, name=name) for name in sorted(names)], alone=True)


def _is_term(entity: Entity) -> bool:
    return (
        sum(count if surface.islower() else -count for surface, count in surface_counts(entity).items()) > 0
    )


def _as_listed(entities: Sequence[Entity], random: Generator) -> list[Entity]:
    """Return the entities as a user lists them: with no counts, in one case, and perhaps undescribed."""
    recased = _CASES[random.integers(len(_CASES))]
    is_described = random.random() < 0.7
    listed = []
    for entity in entities:
        name = unqualified(entity.name) if entity.counts and random.random() < 0.7 else entity.name
        is_plain = _is_term(entity) or name.islower() or (" " in name and name[1:].islower())
        changes = {
            "name": recased(name) if is_plain else name,
            "aliases": entity.aliases[: random.choice([0, 3, 100])],
            "counts": {},
            "sentences": [],
        }
        if not is_described:
            changes |= {"description": "", "attributes": {}}
        listed.append(entity.model_copy(update=changes))
    return listed


def _retyped(document: Document, draw: Random) -> Document:
    labels = [Label(m.start, m.end, OTHER, str(number)) for number, m in enumerate(document.mentions)]
    labels += [Label(span["start"], span["end"], UNSURE) for span in document.model_extra["optional"]]
    changed = retyped(Labelled(document.text, labels), draw)
    mentions = [
        document.mentions[int(label.name)].model_copy(update={"start": label.start, "end": label.end})
        for label in changed.labels
        if label.kind == OTHER and label.end <= len(changed.text)
    ]
    optional = [(label.start, label.end) for label in changed.labels if label.kind == UNSURE]
    return Document(text=changed.text, mentions=mentions, optional=_spans(optional))


def _matches(text: str, matcher: NameMatcher) -> Iterator[tuple[int, int]]:
    units = Units.of(text)
    matches, _ = matcher.find(text, units)
    for first, end in matches.spans.tolist():
        yield int(units.offsets[first, 0]), int(units.offsets[end - 1, 1])


def _spans(spans: Iterable[tuple[int, int]]) -> list[dict[str, int]]:
    return [{"start": start, "end": end} for start, end in spans]
