"""A text with its labelled spans, and edits that keep the labels in place."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from kbexpand.model.spans.units import Units
from kbexpand.text.words import sentence_starts

PERSON, ORGANISATION, PLACE, PRODUCT, OTHER = "person", "org", "place", "product", "other"
"""The kinds of proper names. These are mentions whatever the knowledge base holds."""
TERM = "term"
"""A common noun or phrase, such as 'asthma'. It is a mention only where the knowledge base holds it."""
PART = "part"
"""A term that a hyphen joins to the word before, as in 'anti-tank'. It is never a mention."""
UNSURE = "unsure"
"""Nothing is learnt from the spans that touch this one."""


class Label(NamedTuple):
    """A labelled span of a text."""

    start: int
    end: int
    kind: str
    name: str = ""
    """What a catalogue would call it, if that is known."""
    about: str = ""
    """How a catalogue would describe it."""
    types: tuple[str, ...] = ()
    """The span model's classes that it may be. With none, it may be any."""
    cluster: str = ""
    """The labels of one place have the same, if that is known."""

    @property
    def is_name(self) -> bool:
        """Whether it is surely a whole name."""
        return self.kind not in (TERM, PART, UNSURE)

    def overlaps(self, other: "Label") -> bool:
        """Tell whether the two share a character."""
        return self.start < other.end and other.start < self.end


Edit = tuple[int, int, str]
"""The characters to replace, and what replaces them."""


@dataclass(frozen=True)
class Labelled:
    """A text with its labelled spans."""

    text: str
    labels: list[Label]
    """Only terms may overlap each other."""
    names_only: bool = False
    """Whether any span without a label may be a nominal, such as 'the station'."""

    def surface(self, label: Label) -> str:
        """Return a label's characters."""
        return self.text[label.start : label.end]

    def without_terms(self) -> "Labelled":
        """For a knowledge base that may lack them: its terms are then neither right nor wrong."""
        return replace(self, labels=[x._replace(kind=UNSURE) if x.kind == TERM else x for x in self.labels])

    def edited(self, edits: Iterable[Edit]) -> "Labelled":
        """What is inserted at a label's edge stays outside it. Of edits that overlap, the first holds."""
        parts = []
        moved: list[tuple[int, int, int]] = []
        done = 0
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
        text = "".join(parts) + self.text[done:]
        return replace(self, text=text, labels=[label for label in labels if 0 <= label.start < label.end])

    def sentences(self) -> Iterator["Labelled"]:
        """Yield each of its sentences."""
        return self.parts([*sentence_starts(self.text), len(self.text)])

    def excerpts(self, longest: int) -> Iterator["Labelled"]:
        """Yield all of it in parts of at most so many characters, in whole sentences where it can be."""
        ends = [*sentence_starts(self.text), len(self.text)]
        cuts = [0]
        while cuts[-1] < len(self.text):
            limit = cuts[-1] + longest
            cuts.append(max((end for end in ends if cuts[-1] < end <= limit), default=limit))
        return self.parts(cuts)

    def parts(self, cuts: Sequence[int]) -> Iterator["Labelled"]:
        """Yield the parts between these characters that have a unit. A label that is cut in two is unsure."""
        for start, end in pairwise(cuts):
            labels = [
                label._replace(
                    start=max(label.start, start) - start,
                    end=min(label.end, end) - start,
                    kind=label.kind if start <= label.start and label.end <= end else UNSURE,
                )
                for label in self.labels
                if label.start < end and start < label.end
            ]
            if len(Units.of(self.text[start:end])):
                yield replace(self, text=self.text[start:end], labels=labels)


def without_overlaps(labels: Iterable[Label]) -> list[Label]:
    """Each label that overlaps none of those kept before it, from left to right."""
    kept = list[Label]()
    for label in labels:
        if not any(map(label.overlaps, kept)):
            kept.append(label)
    return sorted(kept)
