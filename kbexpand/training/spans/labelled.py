"""A text with its labelled spans, and edits that keep the labels in place."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

PERSON, ORGANISATION, PLACE, PRODUCT, OTHER = "person", "org", "place", "product", "other"
"""The kinds of proper names. These are mentions whatever the knowledge base holds."""
TERM = "term"
"""A common noun or phrase, such as 'asthma'. It is a mention only where the knowledge base holds it."""
UNSURE = "unsure"
"""Nothing is learnt from the spans that touch this one."""


class Label(NamedTuple):
    start: int
    end: int
    kind: str
    name: str = ""
    """What a catalogue would call it, if that is known."""
    about: str = ""
    """How a catalogue would describe it."""

    @property
    def is_name(self) -> bool:
        return self.kind not in (TERM, UNSURE)

    def overlaps(self, other: "Label") -> bool:
        return self.start < other.end and other.start < self.end


Edit = tuple[int, int, str]
"""The characters to replace, and what replaces them."""


@dataclass(frozen=True)
class Labelled:
    text: str
    labels: list[Label]
    """Only terms may overlap each other."""

    def surface(self, label: Label) -> str:
        return self.text[label.start : label.end]

    def without_terms(self) -> "Labelled":
        """For a knowledge base that may lack them: its terms are then neither right nor wrong."""
        return Labelled(self.text, [x._replace(kind=UNSURE) if x.kind == TERM else x for x in self.labels])

    def edited(self, edits: Iterable[Edit]) -> "Labelled":
        """What is inserted at a label's edge stays outside it. Of edits that overlap, the first holds."""
        parts, moved, done = [], list[tuple[int, int, int]](), 0
        for start, end, new in sorted(edits):
            if start >= done:
                parts += [self.text[done:start], new]
                moved.append((start, end, len(new) - (end - start)))
                done = end
        labels = [
            label._replace(
                start=label.start + sum(growth for _, end, growth in moved if end <= label.start),
                end=label.end + sum(growth for start, _, growth in moved if start < label.end),
            )
            for label in self.labels
        ]
        return Labelled("".join(parts) + self.text[done:], [x for x in labels if 0 <= x.start < x.end])


def joined(texts: Iterable[Labelled], separators: Iterable[str]) -> Labelled:
    """One text in which each is followed by its separator."""
    text, labels = "", []
    for part, separator in zip(texts, separators, strict=False):
        labels += [x._replace(start=x.start + len(text), end=x.end + len(text)) for x in part.labels]
        text += part.text + separator
    return Labelled(text.rstrip(), labels)


def without_overlaps(labels: Iterable[Label]) -> list[Label]:
    """Each label that overlaps none of those kept before it, from left to right."""
    kept = list[Label]()
    for label in labels:
        if not any(map(label.overlaps, kept)):
            kept.append(label)
    return sorted(kept)
