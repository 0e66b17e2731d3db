"""The sentence that a label keeps, and its embeddings."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kbexpand.linking.sentences import embed, read_sentences, sentence_embeddings
from kbexpand.model.base import Model
from kbexpand.model.batch import Span
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, Mention, Sentence
from kbexpand.records.labels import Label
from kbexpand.text.words import sentence_starts

_REACH = 300
"""Characters that a label keeps on each side of its span, where the sentence is longer."""


def sentences_around(text: str, spans: Sequence[Span]) -> list[Sentence]:
    """Each span in its sentence, without the white space around either."""
    cuts = [*sentence_starts(text), len(text)] if spans else []
    sentences = []
    for start, end in spans:
        surface = text[start:end]
        stripped = surface.strip()
        if stripped:
            start += len(surface) - len(surface.lstrip())
            end = start + len(stripped)
        before = text[max(cuts[bisect_right(cuts, start) - 1], start - _REACH) : start].lstrip()
        after = text[end : min(cuts[bisect_left(cuts, end)], end + _REACH)].rstrip()
        whole = before + text[start:end] + after
        sentences.append(Sentence(text=whole, start=len(before), end=len(whole) - len(after)))
    return sentences


def embed_labels(model: Model, labels: Sequence[Label]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the embeddings of each label's name, and of its sentence's other words or else zeros."""
    if not labels:
        return []
    names = embed(model, [label.opinion.name if label.opinion else label.surface for label in labels])
    return list(zip(names, _contexts(model, [label.label for label in labels]), strict=True))


def _contexts(model: Model, sentences: Sequence[Sentence]) -> list[np.ndarray]:
    """A sentence with several labels is read once."""
    mentions = defaultdict[str, list[Mention]](list)
    for sentence in sentences:
        mentions[sentence.text].append(Mention(start=sentence.start, end=sentence.end))
    documents = (Document(text=text, mentions=of_text) for text, of_text in mentions.items())
    contexts = {}
    for batch in filter(None, in_batches(documents)):
        for document, read in zip(batch, read_sentences(model, batch), strict=True):
            spans = [(mention.start, mention.end) for mention in document.mentions or ()]
            embeddings = sentence_embeddings(model, [(read, span) for span in spans])
            for span, (_, context) in zip(spans, embeddings, strict=True):
                contexts[document.text, *span] = context
    return [contexts[sentence.text, sentence.start, sentence.end] for sentence in sentences]
