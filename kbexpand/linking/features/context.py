"""How well each candidate's vectors fit a mention and the text around it."""

from collections.abc import Sequence

import numpy as np

from kbexpand.linking.features.pairs import Columns, Pairs
from kbexpand.linking.features.shared_words import DocumentWords
from kbexpand.linking.retrieve.candidates import with_row
from kbexpand.model.base import Model
from kbexpand.store.rows import unit

MENTION_FEATURES = ("mention", "mention_description", "mention_hyperlink")
"""The cosines of a mention's embedding to a candidate's three vectors."""
_ROW, _DESCRIPTION, _HYPERLINK = range(3)
_COSINES = {
    "mention": {"mention": _ROW, "mention_description": _DESCRIPTION, "mention_hyperlink": _HYPERLINK},
    "sentence": {"sentence": _DESCRIPTION},
    "nearby": {"nearby": _ROW},
    "window": {"window": _ROW, "window_hyperlink": _HYPERLINK},
    "everywhere": {"mention_everywhere": _ROW},
    "name": {"meaning_description": _DESCRIPTION},
    "topic": {"topic": _DESCRIPTION, "topic_hyperlink": _HYPERLINK},
}
"""By what is compared with a candidate, the features, and the vector of the candidate that each reads."""


def context_features(model: Model, pairs: Pairs, texts: Sequence[DocumentWords]) -> Columns:
    """For each cell. `texts` has each query's document."""
    directions, cosines, others = unit(with_row(pairs.entities, model.config.method)), [], []
    for query, text, own in zip(pairs.queries, texts, np.split(pairs.entity, pairs.firsts[1:]), strict=True):
        reading, numbers = text.reading, query.mentions
        probes = np.empty((len(numbers), len(_COSINES), directions.shape[2]), np.float32)
        for at, each in enumerate(
            (reading.slots.surfaces, reading.sentence, reading.nearby, reading.slots.windows)
        ):
            probes[:, at] = each[numbers]
        probes[:, 0] = unit(probes[:, 0])
        probes[:, 4:] = unit(probes[:, 0].sum(axis=0)), query.embedding, text.topic
        products = (
            probes.reshape(-1, probes.shape[2]) @ directions.take(own, axis=0).reshape(-1, probes.shape[2]).T
        )
        cosines.append(
            products.reshape(len(numbers), -1, len(own), 3)
            .transpose(0, 2, 1, 3)
            .reshape(-1, len(_COSINES), 3)
        )
        for number, mention in zip(numbers, text.mentions(query), strict=True):
            (first, last), (start, end) = (
                text.between(*reading.sentence_spans[number]),
                text.between(mention.start, mention.end),
            )
            others.append(max(0, last - first - (end - start)))
    table = np.concatenate(cosines)
    found = {
        name: table[:, at, vector] for at, own in enumerate(_COSINES.values()) for name, vector in own.items()
    }
    return found | {"context_words": np.log1p(others)[pairs.cell_mention]}
