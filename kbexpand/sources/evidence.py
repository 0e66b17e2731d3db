"""What links say about their targets: counts by surface, and a sample of the linking sentences."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import mmh3
import regex

from kbexpand.records.core import Entity, Sentence
from kbexpand.sources.corpus import Page

MAX_SENTENCES = 16
"""About the 512 tokens that the paper's hyperlink encoder reads."""
_CONTEXT = 200
"""Characters kept on each side of a link, for text with no sentence ends."""
# A full stop after an initial, or before a lower-case word, ends no sentence.
_SENTENCE_END = regex.compile(r"\n+|[。！？।]|[.!?](?<!\b\p{Lu}.)[\"”')]?(?:\n+|\s+(?=\P{Ll}))")

_Sample = tuple[int, str, int, int]
"""A sentence's hash, text, start and end. The lowest hashes are kept, so that the sample is uniform,
does not depend on the order of the pages, and changes little when pages are added."""


@dataclass
class Evidence:
    """The links to one entity: how many have each surface, and some of their sentences."""

    counts: Counter[str] = field(default_factory=Counter)
    samples: list[_Sample] = field(default_factory=list)

    @classmethod
    def of(cls, parts: Iterable[tuple[dict[str, int], Iterable[Any]]]) -> "Evidence":
        """Return the sum of several pairs of counts and samples."""
        counts: Counter[str] = Counter()
        samples: set[_Sample] = set()
        for more_counts, more_samples in parts:
            for surface, count in more_counts.items():
                counts[surface] += count
            samples.update(map(tuple, more_samples))
        return cls(counts, sorted(samples)[:MAX_SENTENCES])

    @property
    def sentences(self) -> list[Sentence]:
        """The samples as records."""
        return [Sentence(text=text, start=start, end=end) for _, text, start, end in self.samples]


def gather(pages: Iterable[Page]) -> dict[str, Evidence]:
    """Return the evidence in these pages, by entity id."""
    found = defaultdict(list)
    for page in pages:
        text = page["text"]
        cuts = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
        for mention in page["mentions"]:
            start = mention["start"]
            end = mention["end"]
            left = max(cuts[bisect_right(cuts, start) - 1], start - _CONTEXT)
            right = min(cuts[bisect_left(cuts, end)], end + _CONTEXT)
            sentence = text[left:end] + text[end:right].rstrip()
            sample = (mmh3.hash(sentence, seed=start - left), sentence, start - left, end - left)
            found[mention["entity"]].append(({text[start:end]: 1}, [sample]))
    return {entity_id: Evidence.of(parts) for entity_id, parts in found.items()}


def with_evidence(entity: Entity, evidence: Evidence, source: str) -> Entity:
    """Return an entity with the links of a corpus. The sentences that it had come first."""
    sampled = [sentence for sentence in evidence.sentences if sentence not in entity.sentences]
    room = max(0, MAX_SENTENCES - len(entity.sentences))
    counts = {**entity.counts, source: dict(sorted(evidence.counts.items()))}
    return entity.model_copy(update={"counts": counts, "sentences": entity.sentences + sampled[:room]})


def without_evidence(entity: Entity, evidence: Evidence, source: str) -> Entity:
    """Return an entity as if the pages behind `evidence` had not been in its corpus."""
    left = Counter(entity.counts.get(source, {})) - evidence.counts
    withheld = evidence.sentences
    sentences = [sentence for sentence in entity.sentences if sentence not in withheld]
    return entity.model_copy(update={"counts": {**entity.counts, source: dict(left)}, "sentences": sentences})
