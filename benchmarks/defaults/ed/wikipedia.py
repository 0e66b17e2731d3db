"""The passages of Wikipedia's training pages that teach most, with their answers and the rivals."""

import json
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from kbexpand import Document, Entity, Mention
from kbexpand.sources.corpus import Page
from kbexpand.sources.evidence import gather
from kbexpand.sources.files import read_lines
from kbexpand.text.folding import folded_key
from kbexpand.text.names import unqualified
from kbexpand.text.words import sentence_starts
from kbexpand.training.short_names import repeats, shorten

_PASSAGE = 800
"""A passage ends with the first sentence past this many characters."""
_CHARACTERS, _ANSWERS, _NAMESAKES = 30_000_000, 44_000, 18_000
_LINKED_RIVALS, _TITLED_RIVALS = 8, 3
_SHORTENED = 0.3
_USUAL_LINKS = 60
"""A surface that is linked more often than this teaches less with each further link."""

_key = cache(folded_key)


class Wikipedia:
    def __init__(self, data: Path) -> None:
        pages = (
            json.loads(line) for part in sorted(data.glob("wiki/documents/*")) for _, line in read_lines(part)
        )
        self.passages = [passage for page in pages for passage in _cut(page)]
        self.records = {
            (r := json.loads(line))["id"]: r for _, line in read_lines(data / "wiki/entities.jsonl.zst")
        }
        self.linked, self._titled = defaultdict(Counter), defaultdict(list)
        for passage in self.passages:
            for link in passage["mentions"]:
                self.linked[_surface(passage, link)][link["entity"]] += link["entity"] in self.records
        for id_, record in self.records.items():
            self._titled[folded_key(unqualified(record["name"]))].append(id_)

    def material(self, share: float, random: np.random.Generator) -> tuple[list[Entity], list[Document]]:
        """The entities' sentences come from the other passages, so none gives a link's answer away."""
        ranked = sorted(self.passages, key=lambda p: -self._worth(p) * random.uniform(0.8, 1))
        count = bisect_left(np.cumsum([len(p["text"]) for p in ranked]), share * _CHARACTERS)
        chosen, answers, asked = ranked[:count], Counter[str](), Counter[str]()
        for passage in chosen:
            for link in (link for link in passage["mentions"] if link["entity"] in self.records):
                key = _surface(passage, link)
                answers[link["entity"]] += self._link_worth(key, link["entity"]) + 0.01 * random.random()
                asked[key] += 1
        ids = dict.fromkeys(id_ for id_, _ in answers.most_common(round(share * _ANSWERS)))
        most = len(ids) + round(share * _NAMESAKES)
        for key, _ in asked.most_common():
            if len(ids) < most:
                titled = random.permutation(self._titled.get(key, []))[:_TITLED_RIVALS].tolist()
                ids |= dict.fromkeys([*self._rivals(key), *titled])
        others = [p | {"mentions": [m for m in p["mentions"] if m["entity"] in ids]} for p in ranked[count:]]
        evidence = gather(others)
        entities = [
            Entity(**self.records[id_], sentences=evidence[id_].sentences if id_ in evidence else [])
            for id_ in ids
        ]
        return entities, [self._retold(chosen[n], ids, random) for n in random.permutation(count)]

    def _rivals(self, key: str) -> list[str]:
        return [id_ for id_, links in self.linked.get(key, Counter()).most_common(_LINKED_RIVALS) if links]

    def _link_worth(self, key: str, id_: str) -> float:
        """Most where the surface often means something else, and least where nothing else goes by it."""
        linked = self.linked[key]
        has_namesakes = len(linked) > 1 or self._titled.get(key, [id_]) != [id_]
        rarely = 1 - linked[id_] / max(1, linked.total())
        return (0.15 + 0.5 * has_namesakes + rarely) * min(1, _USUAL_LINKS / max(1, linked[id_])) ** 0.3

    def _worth(self, passage: Page) -> float:
        """Past a dozen links, a passage is more likely a list than prose."""
        links = [self._link_worth(_surface(passage, m), m["entity"]) for m in passage["mentions"]]
        return sum(links) * min(1, 12 / max(1, len(links))) / (len(passage["text"]) + _PASSAGE / 4)

    def _retold(self, passage: Page, ids: dict[str, None], random: np.random.Generator) -> Document:
        """With some names cut to their last word, and with the rivals of each as its candidates."""
        links = [Mention(**link) for link in passage["mentions"]]
        text, mentions = shorten(
            passage["text"],
            links + repeats(passage["text"], links),
            lambda link, word: word in link.entity and random.random() < _SHORTENED,
        )
        for mention in mentions:
            key = _key(text[mention.start : mention.end])
            mention.candidates = [
                id_ for id_ in (*self._rivals(key), *self._titled.get(key, ())) if id_ in ids
            ]
        return Document(text=text, mentions=mentions)


def _surface(passage: Page, link: dict) -> str:
    return _key(passage["text"][link["start"] : link["end"]])


def _cut(page: Page) -> Iterator[Page]:
    text, start = page["text"], 0
    for end in [*sentence_starts(text), len(text)]:
        if end - start > _PASSAGE or end == len(text) > start:
            inside = (m for m in page["mentions"] if start <= m["start"] and m["end"] <= end)
            moved = [m | {"start": m["start"] - start, "end": m["end"] - start} for m in inside]
            yield {"text": text[start:end], "mentions": moved}
            start = end
