"""Pairs of names from Wikipedia that mean the same, and pairs that only look alike.

A link's text and its target's title are the same. That text and another title, which differs from it by a
word or a few letters, are not.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random

import mmh3
import numpy as np
from rapidfuzz import fuzz, process

from kbexpand.text.folding import fold, stems
from kbexpand.text.names import unqualified
from kbexpand.training.scorer.differences import NamePair
from recipes.records import records
from recipes.tasks.variations import with_typo

_SIBLINGS = 2
"""The look-alikes that are drawn for one name."""
_TITLES = 60_000
"""The titles that also stand as mentions of their own siblings."""
_MISSPELT = 20_000
"""The titles that also stand beside a typo of themselves. Wikipedia's links have next to none."""
_WITHHELD = 12
_COMPARED, _NEARLY = 1000, 78
"""So many titles are compared with each other, and so many of two titles' letters in a hundred must agree."""
_ENDS = 5
"""One-word names are alike if they share so many first or last letters."""


def name_pairs(wikipedia: Path) -> list[NamePair]:
    """Return the pairs that the training pages and the titles give."""
    random = Random(0)
    targets = _link_targets(wikipedia)
    siblings = _Siblings(wikipedia)
    pairs = []
    for text, titles in targets.items():
        differing = [title for title in titles if fold(title) != fold(text) and _overlap(text, title)]
        pairs += [NamePair(mention=text, name=title, same=True) for title in differing]
        # A user's catalogue may as well have the shorter name, and the text the longer.
        pairs += [
            NamePair(mention=title, name=text, same=True) for title in differing if _is_alias(text, title)
        ]
        if differing:
            pairs += siblings.of(text, titles, random)
    for title in random.sample(siblings.titles, _TITLES):
        pairs += siblings.of(title, [title, *targets.get(title, ())], random)
    pairs += siblings.nearest(targets)
    slips = np.random.default_rng(0)
    for title in map(unqualified, random.sample(siblings.titles, _MISSPELT)):
        typed = with_typo(title, slips)
        if typed:
            pairs.append(NamePair(mention=typed, name=title, same=True))
    return pairs


def is_withheld(pair: NamePair) -> bool:
    """Return whether the model of differences is kept from this pair, so that it can teach the scorer."""
    return mmh3.hash(pair.name) % _WITHHELD == 0


def _link_targets(wikipedia: Path) -> dict[str, list[str]]:
    targets: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for page in records(*sorted(wikipedia.glob("documents/*"))):
        for link in page["mentions"]:
            targets[page["text"][link["start"] : link["end"]]][link["entity"]] = None
    return {text: list(titles) for text, titles in targets.items()}


def _overlap(text: str, title: str) -> bool:
    """Names with nothing in common teach nothing about their words."""
    return not _openings(text).isdisjoint(_openings(title))


def _openings(name: str) -> set[str]:
    return {word[:3] for word in fold(name)}


def _is_alias(text: str, title: str) -> bool:
    """Whether the text names the entity by itself, and does not lean on its sentence as '2002' would."""
    return text[:1].isupper() and len(fold(text)) > 1 and len(fold(unqualified(title))) <= len(fold(text)) + 1


class _Siblings:
    """The titles of the entities that have a description. One without is often a second id of another."""

    def __init__(self, wikipedia: Path) -> None:
        entities = records(wikipedia / "entities.jsonl.zst")
        self.titles = [entity["name"] for entity in entities if entity.get("description")]
        self._by_key: defaultdict[str, list[str]] = defaultdict(list)
        for title in self.titles:
            for key in _keys(unqualified(title)):
                self._by_key[key].append(title)

    def of(self, name: str, meant: list[str], random: Random) -> Iterator[NamePair]:
        """Yield the name beside a few titles that it never links to."""
        groups = [self._by_key[key] for key in _keys(name) if key in self._by_key]
        taken = {stems(unqualified(title)) for title in (name, *meant)}
        for group in random.sample(groups, min(_SIBLINGS, len(groups))):
            title = random.choice(group)
            if stems(unqualified(title)) not in taken:
                yield NamePair(mention=name, name=title, same=False)

    def nearest(self, targets: Mapping[str, Sequence[str]]) -> Iterator[NamePair]:
        """Yield each title beside the one that is spelt most like it, where that is nearly the same."""
        found: dict[str, tuple[float, str]] = {}
        for group in self._by_key.values():
            names = sorted(set(map(unqualified, group)))
            for start in range(0, len(names) - 1, _COMPARED):
                some = names[start : start + _COMPARED]
                likeness = process.cdist(some, some, scorer=fuzz.ratio, processor=str.lower)
                likeness[likeness == 100] = 0
                for name, row in zip(some, likeness, strict=True):
                    found[name] = max(found.get(name, (0, "")), (row.max(), some[row.argmax()]))
        for name, (likeness, other) in found.items():
            is_linked = other in targets.get(name, ()) or name in targets.get(other, ())
            if likeness >= _NEARLY and stems(name) != stems(other) and not is_linked:
                yield NamePair(mention=name, name=other, same=False)


def _keys(name: str) -> list[str]:
    """Two names share a key if one has a word more, or another word, or another end to its only word."""
    words = fold(name)
    if len(words) == 1:
        return [words[0], f"{words[0][:_ENDS]}-", f"-{words[0][-_ENDS - 2 :]}"]
    return [" ".join(words[:at] + words[at + 1 :]) for at in range(len(words) + 1)]
