"""The plain methods: the nearest name or alias by character trigrams, by the bare encoder, or by both."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from kbexpand import Document
from kbexpand.evaluation.answers import Answers
from kbexpand.linking.sentences import embed
from kbexpand.model.model import Model
from kbexpand.store.likeness import names_at
from kbexpand.store.rows import unit
from kbexpand.store.view import Address, View
from kbexpand.text.short_forms import definitions, expanded


def plain_methods(model: Model, view: View, documents: Sequence[Document]) -> dict[str, float]:
    """Each one's accuracy. Abbreviations that a document defines are spelt out for them."""
    addresses = [
        Address(n, row) for n, part in view.parts.items() for row in np.flatnonzero(part.live).tolist()
    ]
    names, answers, asked = names_at(view, addresses), Answers(view, documents), []
    for document in documents:
        defined = definitions(document.text)
        asked += [
            (expanded(document.text[m.start : m.end], defined), own)
            for m in document.mentions
            if (own := answers.of(m))
        ]
    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    spelt, meant = trigrams.fit_transform(names.texts["name"].to_pylist()).T.tocsr(), unit(names.codes).T
    owners, right = (
        np.repeat(np.arange(len(addresses)), names.counts),
        {"trigrams": 0, "encoder": 0, "sum": 0},
    )
    for start in range(0, len(asked), 256):
        surfaces, known = zip(*asked[start : start + 256], strict=True)
        scores = (trigrams.transform(surfaces) @ spelt).toarray(), embed(model, surfaces) @ meant
        for method, own in zip(right, (*scores, sum(scores)), strict=True):
            right[method] += sum(
                addresses[n] in ids for n, ids in zip(owners[own.argmax(axis=1)], known, strict=True)
            )
    return {method: count / len(asked) for method, count in right.items()}
