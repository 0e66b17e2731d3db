"""Choosing among thousands of places that share a name, as the shops of a chain do."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from kbexpand.linking.places import preference
from kbexpand.linking.places.site import kilometres
from kbexpand.linking.retrieve.queries import Query
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import RowAddress, View

_LARGEST = 80
_NEAREST = 20
_FEW, _ANCHORS = 3, 500
"""The places with a name that has this few show where a document is set."""


def nearby_places(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[RowAddress]]:
    """Of the places with a name, the largest, and the nearest to the document's others or the preference."""
    for _, together in groupby(queries, key=lambda query: query.document):
        matched = [view.name_matches(query.surface) if view.has_places else {} for query in together]
        anchors = view.coordinates(
            [a for namesakes in matched if len(namesakes) <= _FEW for a in namesakes][:_ANCHORS]
        )
        for matches in matched:
            places = sorted(
                (a for a in matches if view.fact(a, "is_place")), key=lambda a: -matches[a].weight
            )
            found = places[:_LARGEST]
            rest = places[_LARGEST:]
            if rest:
                points = view.coordinates(rest)
                to_anchors = np.fmin.reduce(kilometres(points, anchors), axis=1, initial=np.inf)
                for away in (to_anchors, preference.distances(points, options)):
                    found += [rest[index] for index in (() if away is None else np.argsort(away)[:_NEAREST])]
            yield found
