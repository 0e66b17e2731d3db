"""A corpus's withheld pages as tasks, against small knowledge bases that have never counted them."""

from collections.abc import Container, Sequence

import numpy as np

from kbexpand.linking.retrieve import by_name
from kbexpand.linking.retrieve.by_likeness import by_spelling
from kbexpand.linking.retrieve.queries import Query
from kbexpand.records.core import Document, Entity, Mention, surface_counts
from kbexpand.records.options import LinkOptions
from kbexpand.sources.corpus import Page
from kbexpand.store.rows import Row
from kbexpand.store.shard import Shard
from kbexpand.store.view import View
from kbexpand.training.scorer.stand_in import stand_in
from kbexpand.training.scorer.tasks import Task
from kbexpand.training.short_names import misspell, repeats, shorten

_RIVALS = {by_name.exact_names: 8, by_name.short_names: 2, by_spelling: 2}
"""How many of each retriever's proposals enter a stand-in, whose entities must all be encoded."""
_FINDABLE = 0.6
"""The chance that the answer enters too, where no retriever proposed it."""
_SHORTENED, _MISSPELT = 0.8, 0.08
"""The fractions of a retold page's names that are cut to their last word, and that have a typo."""
_LISTED, _DRAWN, _TOPICAL, _LACKING = 4, 3, 0.15, 0.02
"""In a made-up list: the retrievers' first few; a few random entities with part of the name; the chance of
each nearby mention's answer; and the chance that it lacks its own."""
_UNCOUNTED = 0.15
"""The fraction of knowledge bases in which every entity is new."""
_PAGE_CHARACTERS = 8000


class PageTasks:
    """It knows the entities that the withheld pages could link to."""

    def __init__(self, frequent: Sequence[Entity], rivals: Sequence[Entity]) -> None:
        # A bare name that only the withheld pages link to may be in the corpus for that very reason.
        known = (e for e in (*frequent, *rivals) if e.description or e.attributes or surface_counts(e))
        self._entities = {entity.id: entity for entity in known}
        self._names = View.of([Shard.build([Row(e.id, "", e) for e in self._entities.values()], 1)])

    def as_they_are(self, documents: Sequence[Document]) -> Task:
        """Return the documents, against the entities that their mentions mean or could be taken to mean."""
        ids = self._rivals(documents)
        ids.update(mention.entity or "" for document in documents for mention in document.mentions or ())
        return Task(documents=list(documents), added=self._known(ids), alone=True)

    def varied(self, pages: Sequence[Page], random: np.random.Generator) -> Task:
        """Return each page as it stands and retold, against a catalogue that is incomplete."""
        documents = []
        for page in pages:
            text = page["text"][:_PAGE_CHARACTERS]
            plain = Document(
                text=text, mentions=[Mention(**m) for m in page["mentions"] if m["end"] <= len(text)]
            )
            documents += [plain, retell(plain, self._names, random)]
        ids = self._rivals(documents)
        meant = {mention.entity or "" for document in documents for mention in document.mentions or ()}
        ids.update(id_ for id_ in sorted(meant) if random.random() < _FINDABLE)
        entities = stand_in(self._known(ids), meant, random.random() < _UNCOUNTED, random)
        held = {entity.id for entity in entities}
        for number in range(1, len(documents), 2):
            if random.random() < 0.5:
                documents[number] = listing(only_of(documents[number], held), self._names, random)
        return Task(documents=documents, added=entities, alone=True)

    def _rivals(self, documents: Sequence[Document]) -> set[str]:
        return {id_ for document in documents for ids in rivals_of(document, self._names) for id_ in ids}

    def _known(self, ids: set[str]) -> list[Entity]:
        return [self._entities[id_] for id_ in sorted(ids & self._entities.keys())]


def only_of(document: Document, ids: Container[str | None]) -> Document:
    """Return a document with just its mentions of these entities."""
    return Document(text=document.text, mentions=[m for m in document.mentions or () if m.entity in ids])


def rivals_of(document: Document, view: View) -> list[list[str]]:
    """For each mention, the ids of the first few entities that the retrievers find without embeddings."""
    blank = np.zeros(next(iter(view.parts.values())).shard.vectors.shape[-1], np.float32)
    surfaces = [document.text[mention.start : mention.end] for mention in document.mentions or ()]
    queries = [Query(surface, surface, blank, blank) for surface in surfaces]
    found = [list[str]() for _ in surfaces]
    for retriever, count in _RIVALS.items():
        for ids, addresses in zip(found, retriever(queries, view, LinkOptions()), strict=True):
            ids += [view.fact(address, "id") for address in addresses[:count]]
    return found


def retell(page: Document, view: View, random: np.random.Generator) -> Document:
    """A page of Wikipedia as other text would name things: again and again, by surname, and with typos."""
    text = page.text
    links = page.mentions or []
    repeated = repeats(text, links)
    spelt_out = {mention.entity for mention in repeated}

    def wanted(link: Mention, word: str) -> bool:
        ordinary = any(match.exact_links for match in view.name_matches(word.lower()).values())
        is_own = word in (link.entity or "")
        return is_own and link.entity not in spelt_out and not ordinary and random.random() < _SHORTENED

    text, mentions = shorten(text, links + repeated, wanted)
    slips = [mention for mention in mentions if random.random() < _MISSPELT]
    return Document(
        text=misspell(text, slips, random),
        mentions=[m.model_copy(update={"candidates": None}) for m in mentions],
    )


def listing(document: Document, view: View, random: np.random.Generator) -> Document:
    """With the candidates of a user's own search, which also offers what the passage is about."""
    mentions = document.mentions or []
    lists = dict[tuple[str, str], list[str]]()
    for number, (mention, rivals) in enumerate(zip(mentions, rivals_of(document, view), strict=True)):
        nearby = [
            m.entity
            for m in mentions[max(0, number - 4) : number + 5]
            if m.entity and random.random() < _TOPICAL
        ]
        surface = document.text[mention.start : mention.end]
        # The answer may be little known, so some of the others must be too.
        partial = sorted(view.ending_with(surface) | view.beginning_with(surface))
        drawn = [view.fact(partial[index], "id") for index in random.permutation(len(partial))[:_DRAWN]]
        ids = [*rivals[:_LISTED], *rivals[_LISTED:][-1:], *drawn, *nearby]
        # An answer with no word of the surface is not listed, or the odd one out would always be right.
        findable = mention.entity in rivals or any(word in (mention.entity or "") for word in surface.split())
        if findable and mention.entity:
            lists.setdefault((surface, mention.entity), ids + [mention.entity] * (random.random() > _LACKING))
    pairs = ((m, lists.get((document.text[m.start : m.end], m.entity or ""))) for m in mentions)
    return Document(
        text=document.text, mentions=[m.model_copy(update={"candidates": ids}) for m, ids in pairs if ids]
    )
