"""The passages of Wikipedia's training pages that teach most, and the entities that they could mean."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from kbexpand import Document, Entity, Mention
from kbexpand.sources.corpus import Page
from kbexpand.sources.evidence import Evidence, gather
from kbexpand.text.folding import folded_key
from kbexpand.text.names import unqualified
from kbexpand.text.words import sentence_starts
from kbexpand.training.short_names import repeats, shorten
from recipes.records import cut, records

_PASSAGE = 380
"""A passage ends with the first sentence past this many characters. It then about fills a window."""
_ONE_SENTENCE = 0.2
"""The share of the passages that end with their first sentence."""
_CHARACTERS = 20_000_000
_ANSWERS = 22_000
_NAMESAKES = 8_000
_LINKED_RIVALS = 8
_TITLED_RIVALS = 3
_SHORTENED = 0.3
"""The share of the long names that are cut to their last word."""
_USUAL_LINKS = 60
"""A surface that is linked more often than this teaches less with each further link."""
_MOST_LINKS = 8
"""A passage with more is likelier a list than prose."""

_key = cache(folded_key)


class Wikipedia:
    """Its pages, cut into passages."""

    def __init__(self, data: Path, random: np.random.Generator) -> None:
        self._random = random
        pages = records(*sorted(data.glob("wiki/documents/*")))
        self._passages = [passage for page in pages for passage in _cut(page, random)]
        self._records = {record["id"]: record for record in records(data / "wiki/entities.jsonl.zst")}
        self._linked = defaultdict[str, Counter[str]](Counter)
        for passage in self._passages:
            for key, id_ in self._links(passage):
                self._linked[key][id_] += 1
        self._titled = defaultdict[str, list[str]](list)
        for id_, record in self._records.items():
            self._titled[folded_key(unqualified(record["name"]))].append(id_)

    def material(self, share: float) -> tuple[list[Entity], list[Document]]:
        """Return entities and passages. An entity's sentences come from other passages than these."""
        ranked = sorted(self._passages, key=lambda p: -self._worth(p) * self._random.uniform(0.8, 1))
        count = np.cumsum([len(passage["text"]) for passage in ranked]).searchsorted(share * _CHARACTERS)
        chosen = ranked[:count]
        evidence = defaultdict(Evidence, gather(ranked[count:]))
        entities = [
            Entity(**self._records[id_], sentences=evidence[id_].sentences)
            for id_ in self._entities(chosen, share)
        ]
        return entities, list(map(self._retold, chosen))

    def _entities(self, passages: Sequence[Page], share: float) -> list[str]:
        """Return the ids of the answers that teach most, and of the commonest surfaces' namesakes."""
        answers = Counter[str]()
        surfaces = Counter[str]()
        for key, id_ in (link for passage in passages for link in self._links(passage)):
            answers[id_] += self._link_worth(key, id_) + 0.01 * self._random.random()
            surfaces[key] += 1
        ids = dict.fromkeys(id_ for id_, _ in answers.most_common(round(share * _ANSWERS)))
        most = len(ids) + round(share * _NAMESAKES)
        for key, _ in surfaces.most_common():
            if len(ids) >= most:
                break
            linked = [id_ for id_, _ in self._linked[key].most_common(_LINKED_RIVALS)]
            titled = self._random.permutation(self._titled[key])[:_TITLED_RIVALS].tolist()
            ids |= dict.fromkeys(linked + titled)
        return list(ids)

    def _links(self, passage: Page) -> list[tuple[str, str]]:
        """Return the folded surface and the id of each link to a known entity."""
        known = (link for link in passage["mentions"] if link["entity"] in self._records)
        return [(_key(passage["text"][link["start"] : link["end"]]), link["entity"]) for link in known]

    def _link_worth(self, key: str, id_: str) -> float:
        """Most where the surface often means something else, and least where nothing else goes by it."""
        linked = self._linked[key]
        has_namesakes = len(linked) > 1 or any(other != id_ for other in self._titled.get(key, ()))
        rarely = 1 - linked[id_] / linked.total()
        return (0.15 + 0.5 * has_namesakes + rarely) * min(1, _USUAL_LINKS / linked[id_]) ** 0.3

    def _worth(self, passage: Page) -> float:
        worths = [self._link_worth(key, id_) for key, id_ in self._links(passage)]
        prose = min(1, _MOST_LINKS / max(1, len(worths)))
        return sum(worths) * prose / (len(passage["text"]) + _PASSAGE / 4)

    def _retold(self, passage: Page) -> Document:
        """Return the passage with some names cut to their last word, as other text has them."""
        links = [Mention(**link) for link in passage["mentions"]]
        text, mentions = shorten(
            passage["text"],
            links + repeats(passage["text"], links),
            lambda link, word: word in link.entity and self._random.random() < _SHORTENED,
        )
        return Document(text=text, mentions=mentions)


def _cut(page: Page, random: np.random.Generator) -> Iterator[Page]:
    text = page["text"]
    start = 0
    least = _PASSAGE
    for end in [*sentence_starts(text), len(text)]:
        if end - start > least or end == len(text) > start:
            yield cut(page, start, end)
            start = end
            least = 0 if random.random() < _ONE_SENTENCE else _PASSAGE
