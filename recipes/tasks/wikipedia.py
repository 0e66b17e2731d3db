"""Tasks from running text that is linked to Wikipedia, where counts, context and candidates decide."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from kbexpand import Document, Mention
from kbexpand.linking.pipeline import read_mentions
from kbexpand.linking.retrieve.queries import make_queries
from kbexpand.model.base import Model
from kbexpand.records.batches import in_batches
from kbexpand.store.rows import unit
from kbexpand.store.snapshot import Snapshot
from kbexpand.text.words import sentence_starts
from kbexpand.training.scorer.pages import listing, only_of, rivals_of
from kbexpand.training.scorer.stand_in import chance_of_new, stand_in
from kbexpand.training.scorer.tasks import Task
from recipes.knowledge_bases import Cache
from recipes.tasks import namesakes

_LONGEST_NAME = 5
"""In words."""
_NEAREST = 5
_UNCOUNTED = 0.2


def named_things(cache: Cache) -> list[Document]:
    """Return GUM's documents with just their names."""
    documents = []
    for document in (
        d for split in ("train", "dev") for d in cache.documents(f"raw-text/gum/{split}.jsonl.zst")
    ):
        surfaces = [(mention, document.text[mention.start : mention.end]) for mention in document.mentions]
        names = [
            m for m, surface in surfaces if surface[0].isupper() and len(surface.split()) <= _LONGEST_NAME
        ]
        documents.append(Document(text=document.text, mentions=names))
    return documents


def dev_pages(cache: Cache, view: Snapshot) -> list[Document]:
    """The set leaves most redirects unresolved, so 'ACLU' is an entity beside the union that it stands for.

    Left so, the labels would teach that an exact title beats all else. Where a link's target has no
    description, and its title is the text of links to one entity that has, that one is right in its place.
    If both were, the scorer would share its belief between them, and link neither.
    """
    pages = cache.documents("wiki/dev.jsonl")
    meant = {}
    for title, address in view.resolve({m.entity for page in pages for m in page.mentions}).items():
        matches = view.name_matches(title)
        linked = [other for other, match in matches.items() if match.links and view.fact(other, "described")]
        if len(linked) == 1 and not view.fact(address, "described"):
            meant[title] = view.fact(linked[0], "id")

    def resolved(mention: Mention) -> Mention:
        return mention.model_copy(update={"entity": meant.get(mention.entity, mention.entity)})

    return [Document(text=page.text, mentions=list(map(resolved, page.mentions))) for page in pages]


def answerable(documents: Sequence[Document], view: Snapshot) -> list[Document]:
    """Drop the mentions whose answers were cut from the knowledge base, or that Wikipedia has no page for."""
    held = view.resolve({mention.entity for d in documents for mention in d.mentions if mention.entity})
    return [only_of(document, held) for document in documents]


def with_lists(
    documents: Iterable[Document], model: Model, view: Snapshot, random: np.random.Generator
) -> Iterator[Task]:
    """A user's own search may be by embeddings, so a wrong candidate often fits the text well too."""
    for batch in filter(None, in_batches(listing(document, view, random) for document in documents)):
        queries = make_queries(model, view, read_mentions(model, view, batch))
        probes = np.array([unit(query.embedding + query.context) for query in queries])
        for query, nearest in zip(queries, view.nearest(probes, _NEAREST), strict=True):
            ids = [view.fact(address, "id") for address in nearest[: random.integers(_NEAREST + 1)]]
            for mention in (batch[query.document].mentions[number] for number in query.mentions):
                mention.candidates = [*mention.candidates, *ids]
        yield Task(documents=batch)


def registered(pages: Sequence[Document], view: Snapshot, random: np.random.Generator) -> Iterator[Task]:
    """Some answers, and fewer of their rivals, are registered afresh among entities that have counts."""
    for task in _with_new_entities(pages, view, chance_of_new, random):
        for mention in (mention for document in task.documents for mention in document.mentions):
            mention.candidates = None
        yield task


def uncounted(pages: Sequence[Document], view: Snapshot, random: np.random.Generator) -> Iterator[Task]:
    """In a list of candidates, one that has only a description is no likelier to be the answer for that."""
    return _with_new_entities(pages, view, lambda is_meant: _UNCOUNTED, random)


def _with_new_entities(
    pages: Sequence[Document], view: Snapshot, chance: Callable[[bool], float], random: np.random.Generator
) -> Iterator[Task]:
    for batch in filter(None, in_batches(pages)):
        documents = [Document(text=page.text, mentions=_ambiguous(page)) for page in batch]
        mentions = [mention for document in documents for mention in document.mentions]
        meant = {mention.entity for mention in mentions}
        offered = sorted({id_ for mention in mentions for id_ in mention.candidates})
        rows = view.get([id_ for id_ in offered if random.random() < chance(id_ in meant)])
        fresh = [
            row.entity.model_copy(
                update={"counts": {}, "sentences": row.entity.sentences[: random.choice([0, 0, 3])]}
            )
            for _, row in sorted(rows.items())
        ]
        yield Task(documents=documents, added=fresh)


def _ambiguous(page: Document) -> list:
    return [m.model_copy() for m in page.mentions if m.entity in m.candidates and len(m.candidates) > 1]


def passages(documents: Iterable[Document], view: Snapshot, random: np.random.Generator) -> Iterator[Task]:
    """Yield a few sentences at a time, against small catalogues of their answers and some rivals."""
    waiting = [passage for document in documents for passage in _some_passages(document, random)]
    while waiting:
        size = random.choice([1, 2, 6, 30], p=[0.4, 0.3, 0.2, 0.1])
        batch = waiting[:size]
        del waiting[:size]
        ids = set()
        for document in batch:
            for mention, rivals in zip(document.mentions, rivals_of(document, view), strict=True):
                if random.random() < 0.85:  # A catalogue holds only some of what a text names.
                    ids.update([mention.entity or ""], rivals[: random.choice([0, 2, 3, 4])])
        meant = {mention.entity for document in batch for mention in document.mentions}
        entities = [row.entity for _, row in sorted(view.get(ids).items())]
        yield Task(
            documents=batch, added=stand_in(entities, meant, random.random() < 0.6, random), alone=True
        )


def _some_passages(document: Document, random: np.random.Generator) -> Iterator[Document]:
    starts = [*sentence_starts(document.text), len(document.text)]
    for first in np.flatnonzero(random.random(len(starts) - 1) < 0.1):
        start = starts[first]
        end = starts[min(len(starts) - 1, first + random.choice([1, 1, 1, 2, 4]))]
        inside = [m for m in document.mentions if start <= m.start and m.end <= end]
        moved = [m.model_copy(update={"start": m.start - start, "end": m.end - start}) for m in inside]
        if moved:
            yield Document(text=document.text[start:end], mentions=moved)


def swapped_names(view: Snapshot, count: int, random: np.random.Generator) -> Iterator[Task]:
    """Yield two sentences against two namesakes, and against one of them, which makes the other absent.

    That is taught only for a name that really has namesakes. Otherwise the scorer would doubt the most
    distinctive name wherever its sentence says nothing of the entity.
    """
    for *pair, documents in namesakes.swapped(view, count, random):
        yield Task(documents=documents, added=pair, alone=True)
        is_shared = sum(match.named for match in view.name_matches(pair[0].name).values()) > 1
        side = random.integers(2)
        yield Task(documents=documents if is_shared else [documents[side]], added=[pair[side]], alone=True)
