"""What the default scorer learns from: train and dev splits, and examples made from catalogues."""

import json
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from defaults.scorer import namesakes, stories, variations
from defaults.scorer.link_texts import link_texts, longer_names
from gate.cache import Cache
from gate.sets import CATALOGUES, with_rows, without, without_answers, without_candidates
from kbexpand import Document, Mention
from kbexpand.linking.pipeline import read_mentions
from kbexpand.linking.retrieve.queries import make_queries
from kbexpand.model.model import Model
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Sentence
from kbexpand.records.layers import with_labels
from kbexpand.records.options import LinkOptions
from kbexpand.store.rows import Row, unit
from kbexpand.store.shard import Shard
from kbexpand.store.view import View
from kbexpand.text.words import sentence_starts
from kbexpand.training.scorer_examples import NONE_IF_LISTED, NONE_IF_OPEN, listing, retell, rivals_of
from kbexpand.training.stand_in import StandIn, chance_of_new


@dataclass
class Lesson:
    """Documents, and the knowledge bases to link each of them against."""

    documents: Sequence[Document]
    views: Sequence[View]
    options: LinkOptions = field(default_factory=LinkOptions)


@dataclass(frozen=True)
class Subject:
    kb: str
    field: str
    share: float
    """Of the examples that a fit draws."""
    lessons: Callable[[Cache, Model, View, np.random.Generator], Iterator[Lesson]]
    none: float = 1.0
    """What an example without a right candidate counts, where those are commoner than in users' text."""


def labelled(paths, cache, model, view, random, again=False) -> Iterator[Lesson]:
    """With a part of the answers removed, to teach "none". A small set is also read `again`, whole."""
    documents = without_candidates(d for path in paths for d in cache.documents(path))
    for batch in filter(None, in_batches(documents)):
        yield Lesson(batch, [without_answers(view, batch, 0.25 if again else 0.12, random), *[view] * again])


def taught(paths, cache, model, view, random) -> Iterator[Lesson]:
    """Each third of the documents, after the other two were taught. Untaught entities must still win."""
    documents, stand_in = [d for path in paths for d in cache.documents(path)], StandIn(model)
    for third in range(3):
        labels = defaultdict(list)
        for document in (document for number, document in enumerate(documents) if number % 3 != third):
            for m in document.mentions:
                labels[m.entity].append(Sentence(text=document.text, start=m.start, end=m.end))
        rows = view.get(filter(None, labels))
        stand_in.encoded[False].update((id_, row.vectors) for id_, row in rows.items())
        entities = [with_labels(row.entity, labels[id_]) for id_, row in rows.items()]
        grown = with_rows(without(view, sorted(rows)), stand_in.rows(False, entities), view.width)
        for batch in filter(None, in_batches(documents[third::3])):
            yield Lesson(batch, [without_answers(grown, batch, 0.08, random)])


def named_things(cache: Cache) -> Iterator[Document]:
    """GUM's documents with their names. A null label there often means only that Wikipedia lacks a page."""
    for document in (
        d for split in ("train", "dev") for d in cache.documents(f"raw-text/gum/{split}.jsonl.zst")
    ):
        short = [m for m in document.mentions if len(document.text[m.start : m.end].split()) <= 5]
        yield Document(text=document.text, mentions=[m for m in short if document.text[m.start].isupper()])


def dev_pages(cache: Cache, view: View) -> list[Document]:
    """The set leaves most redirects unresolved, so 'ACLU' is an entity beside the union that it stands for.

    Left so, the labels would teach that an exact title beats all else. Where a link's target has no
    description, and its title is the text of links to one entity that has, that one is right too.
    """
    documents, meant = cache.documents("wiki/dev.jsonl"), {}
    for title, address in view.resolve({m.entity for page in documents for m in page.mentions}).items():
        linked = [
            a for a, match in view.name_matches(title).items() if match.links and view.fact(a, "described")
        ]
        if len(linked) == 1 and not view.fact(address, "described"):
            meant[title] = [view.fact(linked[0], "id")]
    return [
        Document(
            text=page.text,
            mentions=[m.model_copy(update={"also": meant.get(m.entity, [])}) for m in page.mentions],
        )
        for page in documents
    ]


def pages(cache: Cache, view: View, random: np.random.Generator) -> Iterator[Document]:
    for number, page in enumerate(dev_pages(cache, view)):
        yield retell(page, view, random) if number % 2 else without_candidates([page])[0]


def texts(cache: Cache, view: View, random: np.random.Generator) -> Iterator[Document]:
    """They have a share of their own, since few users link Wikipedia's pages."""
    return named_things(cache)


def openly(read, cache, model, view, random) -> Iterator[Lesson]:
    for batch in filter(None, in_batches(read(cache, view, random))):
        yield Lesson(batch, [without_answers(view, batch, 0.08, random)])


def listed(read, cache, model, view, random) -> Iterator[Lesson]:
    """With made-up lists of candidates."""
    documents = (listing(document, view, random) for document in read(cache, view, random))
    for batch in filter(None, in_batches(documents)):
        _add_nearest(model, view, batch, random)
        yield Lesson(batch, [view])


def _add_nearest(
    model: Model, view: View, documents: Sequence[Document], random: np.random.Generator
) -> None:
    """A user's own search may be by embeddings, so a wrong candidate often fits the text well too."""
    queries = make_queries(model, view, read_mentions(model, view, documents))
    nearest = view.nearest(np.array([unit(query.embedding + query.context) for query in queries]), 5)
    for query, found in zip(queries, nearest, strict=True):
        ids = [view.fact(address, "id") for address in found[: random.integers(6)]]
        for mention in (documents[query.document].mentions[number] for number in query.mentions):
            mention.candidates = [*mention.candidates, *ids]


def listed_pages(cache, model, view, random) -> Iterator[Lesson]:
    """A third of the pages are also read with their own lists."""
    yield from listed(pages, cache, model, view, random)
    for batch in filter(None, in_batches(dev_pages(cache, view)[::3])):
        yield Lesson(batch, [view])


def registered(cache, model, view, random) -> Iterator[Lesson]:
    """Some answers, and some of their rivals, are registered afresh among entities that have counts."""
    stand_in = StandIn(model)
    for batch in filter(None, in_batches(dev_pages(cache, view))):
        asked = [[m for m in d.mentions if m.entity in m.candidates and len(m.candidates) > 1] for d in batch]
        answers = {mention.entity for own in asked for mention in own}
        offered, views = sorted({id_ for own in asked for mention in own for id_ in mention.candidates}), []
        for _ in range(3):
            rows = view.get(id_ for id_ in offered if random.random() < chance_of_new(id_ in answers))
            stand_in.encoded[True].update((id_, row.vectors) for id_, row in rows.items())
            fresh = [
                row.entity.model_copy(
                    update={"counts": {}, "sentences": row.entity.sentences[: random.choice([0, 0, 3])]}
                )
                for row in rows.values()
            ]
            others = without(view, sorted(rows))
            views.append(with_rows(others, stand_in.rows(True, fresh), view.width))
        yield Lesson(
            [Document(text=d.text, mentions=own) for d, own in zip(batch, asked, strict=True)], views
        )


def own_catalogues(cache, model, view, random) -> Iterator[Lesson]:
    """A few sentences at a time, against small catalogues of their answers and those answers' rivals."""
    stand_in, passages = StandIn(model, uncounted=0.6), []
    for page in chain(pages(cache, view, random), named_things(cache)):
        starts = [*sentence_starts(page.text), len(page.text)]
        for first in np.flatnonzero(random.random(len(starts) - 1) < 0.14):
            start, end = starts[first], starts[min(len(starts) - 1, first + random.choice([1, 1, 1, 2, 4]))]
            inside = [m for m in page.mentions if start <= m.start and m.end <= end]
            moved = [m.model_copy(update={"start": m.start - start, "end": m.end - start}) for m in inside]
            passages += [Document(text=page.text[start:end], mentions=moved)] * bool(moved)
    while passages:
        size = random.choice([1, 2, 6, 30], p=[0.4, 0.3, 0.2, 0.1])
        batch, passages, ids = passages[:size], passages[size:], set()
        for document in batch:
            for mention, rivals in zip(document.mentions, rivals_of(document, view), strict=True):
                if random.random() < 0.85:  # A catalogue holds only some of what a text names.
                    ids.update([mention.entity or ""], rivals[: random.choice([0, 2, 3, 4])])
        if rows := list(view.get(ids).values()):
            for encoded in stand_in.encoded.values():
                encoded.update({row.id: row.vectors for row in rows if row.id not in encoded})
            yield Lesson(batch, [stand_in.view([row.entity for row in rows], random)])


def own_aliases(cache, model, view, random) -> Iterator[Lesson]:
    """An alias is taken from its entity, and becomes a mention of it."""
    rows, documents, stand_in = list(view.scan()), [], StandIn(model)
    for number in random.choice([n for n, row in enumerate(rows) if row.entity.aliases], 700, replace=False):
        entity, aliases = rows[number].entity, list(rows[number].entity.aliases)
        alias = aliases.pop(random.integers(len(aliases)))
        kept = aliases[: random.choice([0, 2, 100])]  # Many catalogues have few aliases, or none.
        stand_in.encoded[False][entity.id] = rows[number].vectors
        (rows[number],) = stand_in.rows(False, [entity.model_copy(update={"aliases": kept})])
        documents.append(variations.carried([(alias, entity.id)], random))
    spoiled = View.of([Shard.build(rows, view.width)])
    for batch in filter(None, in_batches(documents)):
        yield Lesson(batch, [without_answers(spoiled, batch, 0.12, random)])


def varied_names(count, cache, model, view, random) -> Iterator[Lesson]:
    """Names as people write them, against small catalogues."""
    stand_in, ids = StandIn(model), sorted(view.entities("id")["id"].to_pylist())
    titles = sorted(view.entities("name")["name"].to_pylist())
    words = [
        word for title in random.choice(titles, 500) for word in title.split() if word.isalpha() and word[3:]
    ]
    for _ in range(count):
        asked = list(
            view.get(random.choice(ids, random.choice([1, 3, 8, 20]), replace=False).tolist()).values()
        )
        names = variations.carried([(row.entity.name, None) for row in asked], random)
        rivals = {id_ for own in rivals_of(names, view) for id_ in own if random.random() < 0.3}
        rows: list[Row] = list(view.get(rivals | {row.id for row in asked}).values())
        stand_in.encoded[False].update((row.id, row.vectors) for row in rows)
        entities, documents = variations.catalogue(
            [row.entity for row in rows], {row.id for row in asked}, words, random
        )
        yield Lesson(documents, [View.of([Shard.build(stand_in.rows(False, entities), view.width)])])


def swapped_names(cache, model, view, random) -> Iterator[Lesson]:
    """Against both namesakes, and against one of them, which makes the other's mention "none".

    That is taught only for a name that really has namesakes. Otherwise the scorer would doubt the most
    distinctive name wherever its sentence says nothing of the entity.
    """
    stand_in = StandIn(model)
    for *pair, documents in namesakes.swapped(view, 2000, random):
        rows = stand_in.rows(False, pair)
        is_shared = sum(match.named for match in view.name_matches(pair[0].name).values()) > 1
        alone = rows[side := random.integers(2)]
        for own, read in ((rows, documents), ([alone], documents if is_shared else [documents[side]])):
            yield Lesson(read, [View.of([Shard.build(own, view.width)])])


def small_catalogues(made, count, cache, model, view, random) -> Iterator[Lesson]:
    """`made` yields some entities and a document."""
    stand_in = StandIn(model)
    for entities, document in made(view, count, random):
        yield Lesson([document], [View.of([Shard.build(stand_in.rows(False, entities), view.width)])])


def visits(cache, model, view, random) -> Iterator[Lesson]:
    places, documents = stories.with_own_places(view, 200, random)
    grown = with_rows(view, StandIn(model).rows(False, places), view.width)
    for batch in filter(None, in_batches([*documents, *stories.lone_names(view, 700, random)])):
        yield Lesson(batch, [grown])


def neighbours(cache, model, view, random) -> Iterator[Lesson]:
    stand_in, japan = StandIn(model), cache.open("japan").store.snapshot()
    chains = ((entities, [document]) for entities, document in stories.branches(view, 250, random))
    for entities, documents in chain(chains, stories.owned_spots(japan, 250, random)):
        yield Lesson(documents, [View.of([Shard.build(stand_in.rows(False, entities), view.width)])])


def synonyms(cache, model, view, random) -> Iterator[Lesson]:
    """Aliases that a small catalogue does not list, beside those of entities that it lacks."""
    stand_in, rows = StandIn(model), [row for row in view.scan() if len(row.entity.aliases) > 1]
    for _ in range(40):
        drawn, entities, documents = [rows[n] for n in random.choice(len(rows), 24, replace=False)], [], []
        for number, row in enumerate(drawn):
            unlisted, *others = random.permutation(row.entity.aliases).tolist()
            changes = {"aliases": others[: random.choice([0, 1, 4])]} | (
                {"description": "", "attributes": {}} if number % 2 else {}
            )
            entities += [row.entity.model_copy(update=changes)] * (number < 16)
            documents.append(variations.carried([(unlisted.lower(), row.id)], random))
        stand_in.encoded[False].update((row.id, row.vectors) for row in drawn)
        yield Lesson(documents, [View.of([Shard.build(stand_in.rows(False, entities), view.width)])])


def made_up_stories(cache, model, view, random) -> Iterator[Lesson]:
    for batch in filter(None, in_batches(stories.local_stories(view, 500, random))):
        yield Lesson(batch, [without_answers(view, batch, 0.05, random)])
    for document, options in stories.among_namesakes(view, 400, random):
        yield Lesson([document], [view], options)


def japanese_names(cache, model, view, random) -> Iterator[Lesson]:
    documents = [*cache.documents("geo/japan/atd-names-dev.jsonl")]
    documents += _training_names(cache.data / "geo/atd-mcl/atd-mcl-meta.tar.xz")
    yield Lesson(documents, [view])


def _training_names(archive: Path) -> Iterator[Document]:
    """ATD-MCL's training documents in the form of atd-names: the name of each named cluster."""
    with tarfile.open(archive) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}
    ids = next(content for name, content in files.items() if name.endswith("split-118/set-b_train2_ids.txt"))
    for key in ids.decode().split():
        content = next(c for name, c in files.items() if name.endswith(f"main/json_per_doc/set-b/{key}.json"))
        text, mentions = "", []
        for entity in json.loads(content)[key]["entities"].values():
            if entity.get("has_name") and (name := entity.get("normalized_name", "").split(";")[0]):
                urls = entity["best_ref_url"].split(";") if entity.get("best_ref_type") == "OSM" else []
                osm = [url.partition("openstreetmap.org/")[2] for url in urls]
                mentions.append(Mention(start=len(text), end=len(text) + len(name), osm=osm))
                text += f"{name}。"
        yield Document(id=key, text=text, mentions=mentions)


def _catalogue(name: str, share: float, none: float = 1.0) -> Subject:
    splits = ("train", "dev") if name in ("ncbi-disease", "ror-affiliations") else ("dev",)
    paths = [f"catalogues/{name}/{split}.jsonl.zst" for split in splits]
    return Subject(name, CATALOGUES[name], share, partial(labelled, paths, again=len(splits) == 1), none)


SUBJECTS = {
    "ncbi-disease": _catalogue("ncbi-disease", 5),
    "taught diseases": Subject(
        "ncbi-disease",
        "diseases",
        4,
        partial(taught, [f"catalogues/ncbi-disease/{split}.jsonl.zst" for split in ("train", "dev")]),
    ),
    "abt-buy": _catalogue("abt-buy", 3),
    "amazon-google": _catalogue("amazon-google", 4, none=0.4),
    "ror-affiliations": _catalogue("ror-affiliations", 7, none=0.6),
    "melo-en": _catalogue("melo-en", 2),
    "melo-de": _catalogue("melo-de", 3),
    "melo-de-en": _catalogue("melo-de-en", 3, none=0.6),
    "aliases of diseases": Subject("ncbi-disease", "diseases", 2, own_aliases),
    "aliases of occupations": Subject("melo-en", "occupations", 2, own_aliases),
    "synonyms of diseases": Subject("ncbi-disease", "diseases", 2, synonyms),
    "synonyms of occupations": Subject("melo-en", "occupations", 2, synonyms),
    "varied diseases": Subject("ncbi-disease", "diseases", 2, partial(varied_names, 80)),
    "varied products": Subject("abt-buy", "products", 2, partial(varied_names, 80)),
    "varied organisations": Subject("ror-affiliations", "organisations", 4, partial(varied_names, 160)),
    "varied titles": Subject("wiki", "wikipedia", 4, partial(varied_names, 160)),
    "varied places": Subject("geonames", "places", 1, partial(varied_names, 80)),
    "open pages": Subject("wiki", "wikipedia", 7, partial(openly, pages), none=NONE_IF_OPEN),
    "open texts": Subject("wiki", "wikipedia", 9, partial(openly, texts), none=NONE_IF_OPEN),
    "listed pages": Subject("wiki", "wikipedia", 10, listed_pages, none=NONE_IF_LISTED),
    "listed texts": Subject("wiki", "wikipedia", 9, partial(listed, texts), none=NONE_IF_LISTED),
    "registered": Subject("wiki", "wikipedia", 9, registered),
    "own catalogues": Subject("wiki", "wikipedia", 13, own_catalogues, none=0.7),
    "swapped names": Subject("wiki", "wikipedia", 10, swapped_names, none=0.6),
    "shortened names": Subject("wiki", "wikipedia", 3, partial(small_catalogues, namesakes.shortened, 1600)),
    "link texts": Subject("wiki", "wikipedia", 8, partial(small_catalogues, link_texts, 4000), none=0.7),
    "longer names": Subject("wiki", "wikipedia", 5, partial(small_catalogues, longer_names, 3000)),
    "bystanders": Subject("wiki", "wikipedia", 4, partial(small_catalogues, namesakes.bystanders, 700)),
    "visits": Subject("geonames", "places", 4, visits),
    "neighbours": Subject("geonames", "places", 3, neighbours),
    "geowebnews": Subject(
        "geonames", "places", 5, partial(labelled, ["geo/geonames/geowebnews.jsonl"]), none=0.35
    ),
    "english stories": Subject("geonames", "places", 6, made_up_stories),
    "japanese names": Subject("japan", "places", 2, japanese_names, none=0.35),
    "japanese stories": Subject("japan", "places", 3, made_up_stories),
}
