"""What is looked up for a document's mentions. Those with equal surfaces and lists share one query."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import regex
from pydantic import JsonValue

from kbexpand.linking.reading import Reading
from kbexpand.linking.sentences import embed
from kbexpand.model.base import Model
from kbexpand.records.options import LinkOptions
from kbexpand.store.rows import unit
from kbexpand.store.view import RowAddress, View
from kbexpand.text.short_forms import definitions, expanded, long_forms

_LONGEST_SURFACE = 1000
_MOST_PARTS = 8
_BETWEEN_PARTS = regex.compile(r"[,;|()\[\]\n、，（）]|\s[-–—/]\s|(?<=\p{L}{3})/(?=\p{L}{3})")


@dataclass(frozen=True, eq=False)
class Query:
    """The mentions of one document that are looked up together."""

    surface: str
    name: str
    """The surface, with the abbreviations that the document defines spelt out."""
    embedding: np.ndarray
    """Of `name`."""
    context: np.ndarray
    """The mean embedding of its sentences."""
    document: int = 0
    mentions: list[int] = field(default_factory=list)
    listed: tuple[str, ...] | None = None
    """The ids that its mentions came with."""
    long_forms: list[str] = field(default_factory=list)
    """The document's longer names that it may be short for."""
    cells: Mapping[str, JsonValue] | None = None
    """Where it is the name in a table's row, the row's other cells."""

    @cached_property
    def parts(self) -> list[str]:
        """Where a name is a whole line, such as an address, the pieces between its commas."""
        parts = [part.strip() for part in _BETWEEN_PARTS.split(self.name) if any(map(str.isalnum, part))]
        return parts[:_MOST_PARTS] if len(parts) > 1 else []


Retriever = Callable[[Sequence[Query], View, LinkOptions], Iterable[Iterable[RowAddress]]]
"""For each query, the entities that it proposes, likeliest first."""


def make_queries(model: Model, view: View, readings: Sequence[Reading]) -> list[Query]:
    """Return the queries of these documents. Mentions that are alike share one."""
    queries = []
    for number, reading in enumerate(readings):
        text = reading.detected.text
        groups = defaultdict(list)
        for index, mention in enumerate(reading.detected.mentions):
            surface = reading.detected.surface(mention, _LONGEST_SURFACE)
            listed = None if mention.candidates is None else tuple(mention.candidates)
            groups[surface, listed, None if mention.cells is None else index].append(index)
        if not groups:
            continue
        defined = definitions(text, reading.detected.spans)
        longer = long_forms(text, (surface for surface, _, _ in groups), view.name_matches)
        for (surface, listed, _), members in groups.items():
            name = expanded(surface, defined)
            context = unit(reading.sentence[members].sum(axis=0))
            cells = reading.detected.mentions[members[0]].cells
            queries.append(
                Query(surface, name, np.empty(0), context, number, members, listed, longer[surface], cells)
            )
    names = list(dict.fromkeys(query.name for query in queries))
    known = {tokens: row for reading in readings for tokens, row in reading.known.items()}
    embeddings = dict(zip(names, embed(model, names, known), strict=True))
    return [replace(query, embedding=embeddings[query.name]) for query in queries]
