"""The description encoder's reading of mentions' names and of documents' sentences.

Both are then in the space of the entities' descriptions, and can be compared with them.
"""

import copy
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from kbexpand.linking.windows import cut_windows
from kbexpand.model.base import Model
from kbexpand.model.batch import Passage, Span, by_length
from kbexpand.model.encoders import DescriptionEncoder
from kbexpand.model.passages import description_passages
from kbexpand.model.spans.inputs import Encoded
from kbexpand.model.spans.network import Reader
from kbexpand.model.tokenizer import Tokens
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.records.core import Document, Mention
from kbexpand.store.rows import unit
from kbexpand.text.words import sentence_starts, without_emoji, without_encoded_data

Known = dict[tuple[int, ...], np.ndarray]
"""Embeddings, by their passages' tokens."""


@dataclass(frozen=True, eq=False)
class Sentences:
    """Those of one document. Each is read by itself, so that no other sentence colours it."""

    tokens: Tokens
    cuts: list[int]
    """Sentence `n` is the tokens from `cuts[n]` to `cuts[n + 1]`. A very long one counts as several."""
    states: np.ndarray
    """[tokens, width]. Where the mentions are given, the sentences that they do not need are zeros."""
    for_spans: Tensor | None
    """[tokens, any width]: what the span model keeps of several layers, if it is to read this document."""
    known: Known = field(default_factory=dict)
    """Of each sentence that was read. A mention that is a whole sentence need not be read again."""

    def encoded(self) -> Encoded | None:
        """What the span model reads of them, if that was kept."""
        if self.for_spans is None:
            return None
        return Encoded(np.array(self.tokens.offsets), self.for_spans, torch.from_numpy(self.states))

    def around(self, start: int, end: int) -> tuple[slice, slice]:
        """The tokens of a span's sentences, and its own."""
        first, last = self.tokens.span(start, end)
        left = bisect_right(self.cuts, first) - 1
        right = bisect_left(self.cuts, last)
        return slice(self.cuts[left], self.cuts[right]), slice(first, last)


@torch.no_grad()
def read_sentences(
    model: Model, documents: Sequence[Document], reader: Reader | None = None
) -> list[Sentences]:
    """`reader` stands in for that of the model's span model."""
    reader = reader or (
        model.spans.reader if any(document.mentions is None for document in documents) else None
    )
    tokenizer = model.tokenizer
    longest = model.config.method.window_tokens - 2
    read = []
    # By its tokens, the places of each sentence. One that is repeated is read once.
    targets = defaultdict[tuple[int, ...], list[tuple[Sentences, slice]]](list)
    texts = list(map(_text_to_read, documents))
    for document, text, tokens in zip(documents, texts, tokenizer.encode(texts), strict=True):
        ends = [end for _, end in tokens.offsets]
        cuts = sorted({0, len(ends), *(bisect_right(ends, start) for start in sentence_starts(text)[1:])})
        cuts = [cut for first, last in pairwise(cuts) for cut in _even_cuts(first, last, longest)] + cuts[-1:]
        for_spans = torch.empty(len(ends), reader.width) if reader and document.mentions is None else None
        states = np.zeros((len(ends), model.config.shape.width), np.float32)
        of_document = Sentences(tokens, cuts, states, for_spans)
        read.append(of_document)
        wanted = _wanted(model, of_document, document.mentions)
        for first, last in ((first, last) for first, last in pairwise(cuts) if wanted[first:last].any()):
            targets[tokenizer.cls, *tokens.ids[first:last], tokenizer.sep].append(
                (of_document, slice(first, last))
            )
    keys = list(targets)
    passages = [Passage(list(key)) for key in keys]
    encoder = _encoder(model)
    for members, batch in by_length(passages, model.device):
        stop_if_abandoned()
        layers = encoder.transformer.layer_outputs(batch)
        rows = encoder.project(encoder.pool_states(layers[-1], batch)).float().cpu().numpy()
        top = layers[-1].float().cpu().numpy()
        kept = reader(layers).float().cpu() if reader else None
        for index, start, row in zip(members, batch.word_starts.tolist(), rows, strict=True):
            words = slice(start + 1, start + len(passages[index]) - 1)
            for sentences, part in targets[keys[index]]:
                sentences.states[part] = top[words]
                sentences.known[keys[index]] = row
                if sentences.for_spans is not None and kept is not None:
                    sentences.for_spans[part] = kept[words]
    return read


def _text_to_read(document: Document) -> str:
    if document.mentions is None:
        return without_encoded_data(without_emoji(document.text))
    return without_emoji(document.text) if document.mentions else ""


def _wanted(model: Model, sentences: Sentences, mentions: Sequence[Mention] | None) -> np.ndarray:
    """Which tokens must be read."""
    wanted = np.full(len(sentences.states), mentions is None)
    spans = [(m.start, m.end) for m in mentions or ()]
    for span in spans:
        wanted[sentences.around(*span)[0]] = True
    for window in cut_windows(sentences.tokens, spans, model.config.method):
        wanted[window.tokens] = True
    return wanted


def _even_cuts(first: int, last: int, longest: int) -> range:
    pieces = -(-(last - first) // longest)
    return range(first, last, -(-(last - first) // pieces))


@torch.no_grad()
def sentence_embeddings(model: Model, spans: Sequence[tuple[Sentences, Span]]) -> np.ndarray:
    """[spans, 2, width]: of each span's sentence, and of that sentence's other words or else zeros."""
    sums = np.zeros((len(spans), 2, model.config.shape.width), np.float32)
    for pair, (sentences, span) in zip(sums, spans, strict=True):
        whole, of_span = sentences.around(*span)
        pair[0] = sentences.states[whole].sum(axis=0)
        pair[1] = 0 if whole == of_span else pair[0] - sentences.states[of_span].sum(axis=0)
    embeddings = model.description.head(torch.from_numpy(unit(sums)).to(model.device)).cpu().numpy()
    return unit(embeddings) * sums.any(axis=2, keepdims=True)


def embed(model: Model, texts: Sequence[str], known: Known | None = None) -> np.ndarray:
    """[texts, width], at unit length. What is `known` is not read again, and the rest is added to it."""
    known = {} if known is None else known
    keys = [tuple(each.words) for each in description_passages(texts, model.tokenizer, model.config.method)]
    new = [key for key in keys if key not in known]
    known.update(zip(new, _encoder(model).estimate(list(map(Passage, new))).numpy(), strict=True))
    return unit(np.array([known[key] for key in keys]).reshape(-1, model.config.shape.width))


def _encoder(model: Model) -> DescriptionEncoder:
    """In linking's precision, so that a link's score does not depend on the rest of its batch."""
    encoder = copy.copy(model.description)
    transformer = copy.copy(model.description.transformer)
    transformer.fast = model.fast
    vars(encoder)["transformer"] = transformer  # Assigning it would change the original too.
    return encoder
