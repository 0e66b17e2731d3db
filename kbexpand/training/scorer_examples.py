"""The scorer's examples: labelled documents, linked against a knowledge base that has never counted them."""

from collections.abc import Iterator, Sequence

import numpy as np

from kbexpand.evaluation.answers import Answers, is_labelled
from kbexpand.linking.decode import Slot
from kbexpand.linking.pipeline import prepare_documents
from kbexpand.linking.retrieve import by_name
from kbexpand.linking.retrieve.by_likeness import by_spelling
from kbexpand.linking.retrieve.candidates import Candidates
from kbexpand.linking.retrieve.queries import Query
from kbexpand.model.features import COLUMN
from kbexpand.model.model import Model
from kbexpand.records.core import Document, Entity, Mention, surface_counts
from kbexpand.records.options import LinkOptions
from kbexpand.sources.corpus import Page
from kbexpand.store.rows import Row
from kbexpand.store.shard import Shard
from kbexpand.store.view import View
from kbexpand.training.scorer_fit import Example
from kbexpand.training.short_names import misspell, repeats, shorten
from kbexpand.training.stand_in import StandIn

_RIVALS = {by_name.exact_names: 8, by_name.short_names: 2, by_spelling: 2}
"""How many of each retriever's proposals enter a stand-in, whose entities must all be encoded."""
_FINDABLE = 0.6
"""The chance that the answer enters too, where no retriever proposed it."""
_SHORTENED, _MISSPELT = 0.8, 0.08
"""The fractions of a retold page's names that are cut to their last word, and that have a typo."""
_LISTED, _DRAWN, _TOPICAL, _LACKING = 4, 3, 0.15, 0.04
"""In a made-up list: the retrievers' first few; a few random entities with part of the name; the chance of
each nearby mention's answer; and the chance that it lacks its own."""
_DEFENCE = 1.3
"""What a mention counts that a new entity could take from its rightful one. Registering should break few."""
_PAGE_CHARACTERS = 8000
NONE_IF_LISTED, NONE_IF_OPEN = 0.015, 0.4
"""What an example with no right candidate counts, with a given list and without one. Far more answers are
removed here than users lack, and the list that a user gives nearly always holds the answer."""


class ExampleMaker:
    """For a corpus's withheld pages."""

    def __init__(self, model: Model, frequent: Sequence[Entity], rivals: Sequence[Entity]) -> None:
        self._model, self._stand_in = model, StandIn(model)
        # A bare name that only the withheld pages link to may be in the corpus for that very reason.
        known = (e for e in (*frequent, *rivals) if e.description or e.attributes or surface_counts(e))
        self._entities = {entity.id: entity for entity in known}
        self._names = View.of([Shard.build([Row(e.id, "", e) for e in self._entities.values()], 1)])

    def rivals_and_answers(self, documents: Sequence[Document]) -> list[Entity]:
        """Return the entities that these documents' mentions mean, or could be taken to mean."""
        ids = {id_ for document in documents for found in rivals_of(document, self._names) for id_ in found}
        ids.update(mention.entity or "" for document in documents for mention in document.mentions or ())
        return [self._entities[id_] for id_ in sorted(ids & self._entities.keys())]

    def examples(self, pages: Sequence[Page], random: np.random.Generator) -> list[Example]:
        """Each link twice: as it stands, and retold."""
        documents = []
        for page in pages:
            text = page["text"][:_PAGE_CHARACTERS]
            links = [Mention(**m) for m in page["mentions"] if m["end"] <= len(text)]
            retold = retell(Document(text=text, mentions=links), self._names, random)
            with_lists = random.random() < 0.5
            documents += [
                Document(text=text, mentions=links),
                listing(retold, self._names, random) if with_lists else retold,
            ]
        ids = {id_ for document in documents for own in rivals_of(document, self._names) for id_ in own}
        mentions = [mention for document in documents for mention in document.mentions or ()]
        for mention in mentions:
            ids.update(mention.candidates or [mention.entity or ""] * (random.random() < _FINDABLE))
        entities = [self._entities[id_] for id_ in sorted(ids & self._entities.keys())]
        view = self._stand_in.view(entities, random, {mention.entity for mention in mentions})
        prepared = prepare_documents(self._model, view, documents, LinkOptions())
        slots = [slot for document in prepared for slot in document.slots]
        return list(map(_discounted, examples_of(slots, Answers(view, documents))))


def _discounted(example: Example) -> Example:
    if example.right.any():
        return example
    is_listed = example.features[:, COLUMN["given"]].any()
    return example._replace(weight=example.weight * (NONE_IF_LISTED if is_listed else NONE_IF_OPEN))


def examples_of(slots: Sequence[Slot], answers: Answers) -> Iterator[Example]:
    for slot in slots:
        if len(slot.candidates) and is_labelled(slot.mention):
            known = answers.of(slot.mention)
            right = np.array([address in known for address in slot.candidates.addresses])
            yield Example(slot.features, right, example_weight(slot.candidates, right))


def example_weight(candidates: Candidates, right: np.ndarray) -> float:
    """Users' text names well-known entities more often than Wikipedia links them, so those count more."""
    links = np.array([entity.links for entity in candidates.entities], float)
    if np.isnan(links[right]).all():
        return 1.0
    contested = (candidates.named & np.isnan(links)).any()
    return min(2.0, 0.35 * (1 + np.log1p(np.nanmax(links[right])))) * (_DEFENCE if contested else 1)


def rivals_of(document: Document, view: View) -> list[list[str]]:
    """For each mention, the ids of the first few entities that the retrievers find without embeddings."""
    blank = np.zeros(next(iter(view.parts.values())).shard.vectors.shape[-1], np.float32)
    surfaces = [document.text[mention.start : mention.end] for mention in document.mentions or ()]
    queries, found = (
        [Query(surface, surface, blank, blank) for surface in surfaces],
        [list[str]() for _ in surfaces],
    )
    for retriever, count in _RIVALS.items():
        for ids, addresses in zip(found, retriever(queries, view, LinkOptions()), strict=True):
            ids += [view.fact(address, "id") for address in addresses[:count]]
    return found


def retell(page: Document, view: View, random: np.random.Generator) -> Document:
    """A page of Wikipedia as other text would name things: again and again, by surname, and with typos."""
    text, links = page.text, page.mentions or []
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
    mentions, lists = document.mentions or [], dict[tuple[str, str], list[str]]()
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
