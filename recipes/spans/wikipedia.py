"""What the recipe takes from Wikipedia besides its paragraphs: counts of links, terms, and namesakes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from random import Random

import regex

from kbexpand.records.core import Entity
from kbexpand.records.mention_types import OTHER as NO_PLACE
from kbexpand.text.names import unqualified
from kbexpand.training.spans.labelled import TERM, Label
from recipes.records import records

_WORD = regex.compile(r"\w+")
_DEFINITION = regex.compile(r"^.{0,120}?\b(?:is|was|are|were) (.{10,80}\w)\b")
_NAMESAKE = regex.compile(
    r"(\w+) (?:\(.*(?:film|band|album|song|company|magazine|novel|series|game|software)\)|Inc\.|Corporation)"
)


class Wikipedia:
    """The training pages' links, and the entities' titles and first sentences."""

    def __init__(self, data: Path, withheld: set[str]) -> None:
        """The links of the `withheld` pages are not counted: a text that is linked is never in the counts."""
        self.counts = defaultdict(Counter)
        words = Counter()
        for number, part in enumerate(sorted(data.glob("wiki/documents/part-*"))):
            for page in records(part):
                if not number:
                    words.update(page["text"].split())
                for mention in () if page["id"] in withheld else page["mentions"]:
                    self.counts[mention["entity"]][page["text"][mention["start"] : mention["end"]]] += 1
        self._descriptions = {}
        for entity in records(data / "wiki/entities.jsonl.zst"):
            definition = _DEFINITION.match(entity.get("description", ""))
            self._descriptions[entity["id"]] = definition and definition[1]
        self._ordinary = {
            word for word, count in words.items() if word.islower() and count > 2 + words[word.title()]
        }
        self.terms = dict(self._terms(words))
        self.namesakes = dict(self._namesakes())

    def about(self, title: str) -> str:
        """Its description as a catalogue would word it, without its name."""
        return self._descriptions.get(title) or ""

    def _terms(self, words: Counter) -> Iterator[tuple[str, Label]]:
        """The surfaces in lower case that link to a page of their own name, and not only by chance."""
        for title, counts in sorted(self.counts.items(), key=lambda item: item[1].total()):
            name = unqualified(title).lower()
            links = counts[name] + counts[f"{name}s"]
            if len(name) > 2 and name[0].isalpha() and links > 0.05 * words[name]:
                label = Label(0, 0, TERM, unqualified(title), self.about(title), (NO_PLACE,))
                yield from ((name, label), (f"{name}s", label))

    def _namesakes(self) -> Iterator[tuple[str, str]]:
        """Films, bands, companies and the like that are named after an ordinary word."""
        for title in self._descriptions:
            match = _NAMESAKE.fullmatch(title)
            if match and match[1].lower() in self._ordinary and self.about(title):
                yield match[1].lower(), self.about(title)

    def cut_to(self, texts: Iterable[str]) -> Iterator[Entity]:
        """The entities that the texts may name. Most that only these texts link to are left out."""
        pairs = set()
        draw = Random(0)
        for text in texts:
            words = _WORD.findall(text.lower())
            pairs.update(pairwise(words), words)

        def occurs(name: str) -> bool:
            words = _WORD.findall(name.lower())
            return bool(words) and words[0] in pairs and pairs.issuperset(pairwise(words))

        for title, description in self._descriptions.items():
            counts = self.counts.get(title, {})
            if (counts or draw.random() < (0.7 if description else 0.2)) and any(
                map(occurs, [unqualified(title), *counts])
            ):
                yield Entity(
                    id=title, name=title, counts={"wiki": {s: n for s, n in counts.items() if occurs(s)}}
                )
