"""The retrievers that propose the answers of labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from kbexpand.linking.labels.sightings import Sighting
from kbexpand.linking.labels.stored import StoredLabels
from kbexpand.linking.retrieve.queries import Query, Retriever
from kbexpand.model.config import Method
from kbexpand.records.options import LinkOptions
from kbexpand.store.view import RowAddress, View


def retrievers(view: View, method: Method) -> dict[str, Retriever]:
    """Return those that apply. Without a scorer there is no "none", so a mere likeness would be linked."""
    if not (view.labelled_parts and StoredLabels.of(view).listed):
        return {}
    if not method.scorer:
        return {"labelled surfaces": labelled_surfaces}
    return {"labelled surfaces": labelled_surfaces, "nearest labels": nearest_labels}


def labelled_surfaces(
    queries: Sequence[Query], view: View, options: LinkOptions
) -> Iterator[list[RowAddress]]:
    """The entities that its surface has been labelled with."""
    for query in queries:
        yield view.labelled_as(query.surface)


def nearest_labels(queries: Sequence[Query], view: View, options: LinkOptions) -> Iterator[list[RowAddress]]:
    """The answers of the labels whose names are most like its name."""
    stored = StoredLabels.of(view)
    nothing = np.empty(0)
    asked = [Sighting(q.surface, q.name, q.embedding, q.context, [], nothing, nothing) for q in queries]
    for some in stored.lessons.in_batches(asked):
        for nearest in stored.lessons.nearest(some).labels:
            yield [stored.entities[id_] for id_ in stored.lessons.proposed_by(nearest)]
