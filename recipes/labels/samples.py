"""Labelled mentions as the scorer and the span model see them. They are linked once, and kept."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kbexpand import Document, Entity, Mention
from kbexpand.files.folders import whole_file
from kbexpand.linking.detect import Detected
from kbexpand.linking.labels.sentences import sentences_around
from kbexpand.linking.labels.sightings import Sighting, probabilities
from kbexpand.linking.labels.span_evidence import Proposals
from kbexpand.linking.labels.weighing import sightings
from kbexpand.linking.mentions.finding import Found, find_spans, worth_linking
from kbexpand.linking.mentions.presence import Scored, mention_table
from kbexpand.linking.mentions.taught import UNDESCRIBED, describe, occurrences, weighed
from kbexpand.linking.pipeline import prepare, sight, tabulate
from kbexpand.linking.prepared import scored_spans, with_odds
from kbexpand.linking.reading import read
from kbexpand.linking.sentences import Sentences, read_sentences
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.model.inference import Inference
from kbexpand.model.labels import MEMBERS
from kbexpand.records.batches import in_batches
from kbexpand.records.labels import label_id
from kbexpand.records.options import LinkOptions
from kbexpand.sources.files import read_records
from kbexpand.store.label_index import spelling_trie
from kbexpand.store.rows import unit
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.view import View
from kbexpand.training.scorer.collection import Collection
from kbexpand.training.scorer.mentions import overlap
from kbexpand.training.scorer.tasks import Task, TaskLinker
from recipes.knowledge_bases import Cache
from recipes.tasks.catalogues import answers, sample
from recipes.tasks.namesakes import about

GENERAL = "raw-text/gum/dev.jsonl.zst"
"""Text of no one field, in which every name is labelled."""
KINDS = ("counted", "described", "bare", "alone")
"""Namesakes are in Wikipedia's knowledge base, or just the two with descriptions, or without, or only one."""
_PER_SENSE = 4
_UNLIKE_SENSES = 0.5
"""Two ids whose descriptions have a cosine above this are often one thing under two titles."""
_FALSE_SPANS = 60
_HOPELESS = 0.05
"""A span whose first candidate scores less is hardly ever linked."""
_WORDS_AROUND = 4


@dataclass(frozen=True, eq=False)
class Sample:
    """A labelled mention."""

    sighting: Sighting
    ids: list[str]
    """Its right ids, whether the knowledge base has them or not."""
    right: list[str]
    """Those that it has."""
    document: int
    label_id: str
    link: str | None
    """With no labels."""
    is_name: bool = True
    if_present: "Sample | None" = None
    """Where its answer was taken out of the catalogue, the same mention with the answer left in."""

    @property
    def is_right(self) -> bool:
        """Whether it gets its answer with no labels."""
        return self.link in (self.right or [None])


class Linkable(NamedTuple):
    """A span of raw text that has a candidate."""

    presence: float
    """The mention model's log odds."""
    sample: Sample
    """It has no right id unless it is the span that fits a labelled mention best."""
    is_hopeful: bool
    """Whether it may get a link even if no label has its surface."""


@dataclass(frozen=True, eq=False)
class RawSample:
    """A text in which every mention is labelled, with the spans that are found or that a label could add."""

    proposals: Proposals
    is_found: np.ndarray
    is_mention: np.ndarray
    linkable: list[Linkable | None]
    document: int


@dataclass(frozen=True, eq=False)
class RawSet:
    texts: list[RawSample]
    mentions: list[Sample]
    false_spans: list[Sample]
    """Some of the spans that are found, and are no mentions."""


class Samples:
    """Each set is linked with the one member of the scorer that was not fitted on its family."""

    def __init__(self, data: Path, collection: Path) -> None:
        self.cache = Cache(data, collection / "kbs")
        self._collection = Collection(collection)
        self._folder = collection / "labels"
        self._folder.mkdir(exist_ok=True)

    def fold_of(self, name: str) -> int:
        """Return the member that is fitted without this catalogue."""
        return self._collection.fold_of(self.cache.catalogues[name]["family"], MEMBERS)

    def of_catalogue(self, name: str) -> list[Sample]:
        """Return a sample of its dev split, against the catalogue without a fifth of the answers."""
        return self._kept(name, lambda: self._of_catalogue(name))

    def of_raw_text(self, name: str) -> RawSet:
        """Return the same as raw text. The name `wiki` stands for `GENERAL`."""
        return self._kept(f"{name}.raw", lambda: self._of_raw_text(name))

    def of_namesakes(self) -> list[dict[str, list[Sample]]]:
        """Return the mentions of each ambiguous name of Wikipedia's training pages, by `KINDS`."""
        return self._kept("namesakes", lambda: list(self._of_namesakes()))

    def _kept(self, name: str, make: Callable[[], Any]) -> Any:
        path = self._folder / f"{name}.pickle"
        if not path.exists():
            whole_file(path, pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    def _open(self, name: str) -> tuple[Model, Snapshot]:
        model, snapshot = self._collection.open(name)
        model = Inference(model).for_linking.copy()
        if name in self.cache.catalogues:
            model.scorer = model.scorer.member(self.fold_of(name))
        return model, snapshot

    def _task(self, name: str) -> Task:
        return sample(self.cache.documents(GENERAL if name == "wiki" else f"catalogues/{name}/dev.jsonl.zst"))

    def _of_catalogue(self, name: str) -> list[Sample]:
        model, snapshot = self._open(name)
        task = self._task(name)
        documents = dict(enumerate(task.documents))
        samples = list(_samples(model, _without(snapshot, task.absent), documents))
        absent = set(task.absent)
        touched = {
            each.document: documents[each.document] for each in samples if absent.intersection(each.ids)
        }
        whole = {(each.document, each.label_id): each for each in _samples(model, snapshot, touched)}
        return [
            replace(each, if_present=whole[each.document, each.label_id])
            if absent.intersection(each.ids)
            else each
            for each in samples
        ]

    def _of_raw_text(self, name: str) -> RawSet:
        mentions = self.of_catalogue(name)
        model, snapshot = self._open(name)
        task = self._task(name)
        view = _without(snapshot, task.absent)
        trie = spelling_trie(each.sighting.surface for each in mentions)
        texts = []
        false_spans = []
        for number, document in enumerate(task.documents):
            text = document.text
            (sentences,) = read_sentences(model, [Document(text=text)])
            (described,) = find_spans(model, view, [text], [sentences], unlikely_too=True)
            found = weighed(described)
            labelled = {(mention.start, mention.end) for mention in document.mentions}
            of_labels = {*occurrences(text, [trie]), *labelled}
            proposals = describe(model, view, text, sentences, found, of_labels)
            spans = list(map(tuple, proposals.spans.tolist()))
            is_found = np.array([span in found for span in spans])
            is_mention = np.array([span in labelled for span in spans])
            linkable = _linkable(model, view, document, sentences, described, of_labels)
            texts.append(RawSample(proposals, is_found, is_mention, list(map(linkable.get, spans)), number))
            false_spans += [
                (number, Mention(start=start, end=end))
                for (start, end), share in found.items()
                if share > 0.5 and not any(start < last and first < end for first, last in labelled)
            ]
        refused = defaultdict(list)
        for drawn in sorted(np.random.default_rng(0).permutation(len(false_spans))[:_FALSE_SPANS]):
            refused[false_spans[drawn][0]].append(false_spans[drawn][1])
        asked = {n: Document(text=task.documents[n].text, mentions=spans) for n, spans in refused.items()}
        return RawSet(
            texts, mentions, [replace(each, is_name=False) for each in _samples(model, view, asked)]
        )

    def _of_namesakes(self) -> Iterator[dict[str, list[Sample]]]:
        model, snapshot = self._open("wiki")
        linker = TaskLinker(model, snapshot)
        random = np.random.default_rng(0)
        for surface, senses in _ambiguous_names(self.cache, snapshot):
            entities = [snapshot.entity_row(id_).entity for id_ in senses]
            documents = [document for of_sense in senses.values() for document in of_sense]
            asked = dict(enumerate([*documents, *map(_shortened, documents)]))
            bare = [Entity(id=entity.id, name=surface) for entity in entities]
            described = [
                each.model_copy(update={"description": about(entity.description, "", "", random)})
                for each, entity in zip(bare, entities, strict=True)
            ]
            catalogues = (described, bare, [described[random.integers(2)]])
            views = [snapshot, *(linker.view(Task(documents=[], added=e, alone=True)) for e in catalogues)]
            yield {kind: list(_samples(model, view, asked)) for kind, view in zip(KINDS, views, strict=True)}


def _linkable(
    model: Model,
    view: View,
    document: Document,
    sentences: Sentences,
    found: dict[Span, Found],
    of_labels: set[Span],
) -> dict[Span, Linkable]:
    """Link the spans that are worth it, and those that a label could add."""
    worth = worth_linking(model, found)
    spans = worth | {span: found.get(span, UNDESCRIBED) for span in of_labels}
    mentions = [Mention(start=start, end=end) for start, end in sorted(spans)]
    readings = read(model, [replace(Detected.untyped(document.text, mentions), found=spans)], [sentences])
    prepared = with_odds(model, prepare(model, readings, tabulate(model, view, readings, LinkOptions())))
    (scored,) = scored_spans(model, prepared)
    if not scored:
        return {}
    slots = prepared[0].slots
    seen = dict(zip(slots, sightings(model, readings, [slots]), strict=True))
    presences = model.mentions.log_odds(mention_table(list(scored.values())))
    right = _right_ids(view, document, list(scored.values()))
    linkable = {}
    for (slot, each), presence in zip(scored.items(), presences.tolist(), strict=True):
        ids = right.get(each.span, [])
        is_hopeful = each.span in worth and each.probabilities[each.first] > _HOPELESS
        linkable[each.span] = Linkable(presence, Sample(seen[slot], ids, ids, 0, "", None), is_hopeful)
    return linkable


def _right_ids(view: View, document: Document, spans: Sequence[Scored]) -> dict[Span, list[str]]:
    """Give each mention's answers to the span that fits it best, if possible one that ranks them first."""
    right = {}
    for mention in document.mentions:
        known = set(view.resolve(answers(mention)).values())
        fits = {each.span: overlap(each.span, (mention.start, mention.end)) for each in spans}
        ranked_first = [each.span for each in spans if each.candidates.addresses[each.first] in known]
        best = max([span for span in ranked_first if fits[span]] or fits, key=fits.__getitem__)
        if known and fits[best]:
            right[best] = sorted(view.fact(address, "id") for address in known)
    return right


def _without(snapshot: Snapshot, ids: Sequence[str]) -> View:
    return snapshot.only(lambda shard: ~shard.with_fact("id", ids))


def _samples(model: Model, view: View, documents: dict[int, Document]) -> Iterator[Sample]:
    seen = (each for batch in in_batches(documents.values()) for each in sight(model, view, batch))
    for (number, document), of_document in zip(documents.items(), seen, strict=False):
        sentences = sentences_around(document.text, [(m.start, m.end) for m in document.mentions])
        for mention, sighting, sentence in zip(document.mentions, of_document, sentences, strict=True):
            right = sorted(view.fact(address, "id") for address in view.resolve(answers(mention)).values())
            shares = probabilities(sighting.log_odds)
            is_linked = len(shares) and model.scorer.links(np.append(shares, 1 - shares.sum()))
            link = sighting.ids[0] if is_linked else None
            yield Sample(sighting, answers(mention), right, number, label_id(sentence), link)


def _ambiguous_names(cache: Cache, view: View) -> Iterator[tuple[str, dict[str, list[Document]]]]:
    """Yield each surface that is linked to two unlike entities, with a few sentences about each."""
    senses = defaultdict(lambda: defaultdict(dict))
    for _, page in read_records(Document, sorted(cache.data.glob("wiki/documents/*"))):
        for mention in page.mentions:
            senses[page.text[mention.start : mention.end]][mention.entity][page.text] = (
                mention.start,
                mention.end,
            )
    for surface, links in sorted(senses.items()):
        ids = sorted((id_ for id_ in links if len(links[id_]) > 1), key=lambda id_: -len(links[id_]))[:2]
        found = view.resolve(ids) if len(ids) == 2 else {}
        if len(found) == 2 and all(view.fact(address, "described") for address in found.values()):
            first, second = unit(view.vectors(found.values())[:, 0])
            if first @ second < _UNLIKE_SENSES:
                last = {id_: list(links[id_].items())[-_PER_SENSE:] for id_ in ids}
                yield surface, {id_: [_sentence(*link, id_) for link in last[id_]] for id_ in ids}


def _sentence(text: str, span: tuple[int, int], entity: str) -> Document:
    (sentence,) = sentences_around(text, [span])
    return Document(
        text=sentence.text, mentions=[Mention(start=sentence.start, end=sentence.end, entity=entity)]
    )


def _shortened(document: Document) -> Document:
    """Return a sentence that is much like this one, and means the same by its mention."""
    (mention,) = document.mentions
    before = " ".join(document.text[: mention.start].split(" ")[-_WORDS_AROUND - 1 :])
    after = " ".join(document.text[mention.end :].split(" ")[: _WORDS_AROUND + 1])
    surface = document.text[mention.start : mention.end]
    moved = Mention(start=len(before), end=len(before + surface), entity=mention.entity)
    return Document(text=before + surface + after, mentions=[moved])
