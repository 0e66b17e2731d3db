"""What the transformers make of a document's mentions, with every slot masked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kbexpand.linking.detect import Detected
from kbexpand.linking.sentences import Known, Sentences, sentence_embeddings
from kbexpand.linking.windows import Window, cut_windows
from kbexpand.model.base import Model, SlotEmbeddings
from kbexpand.model.batch import Span


@dataclass(frozen=True, eq=False)
class Reading:
    """Of one document. The arrays are [mentions, width]."""

    detected: Detected
    windows: list[Window]
    slots: SlotEmbeddings
    sentence: np.ndarray
    nearby: np.ndarray
    """The embeddings of each mention's sentence, and of that sentence's other words."""
    sentence_spans: list[Span]
    known: Known


def read(model: Model, documents: Sequence[Detected], sentences: Sequence[Sentences]) -> list[Reading]:
    """Return each document's reading. The windows of all of them are read together."""
    texts = list(zip(documents, sentences, strict=True))
    windows = [
        cut_windows(text.tokens, found.spans, model.config.method, text.states) for found, text in texts
    ]
    slots = _read_windows(model, windows)
    spans = [(text, span) for found, text in texts for span in found.spans]
    embeddings = sentence_embeddings(model, spans)
    readings = []
    end = 0
    for (found, text), its_windows in zip(texts, windows, strict=True):
        rows = slice(end, end + len(found.mentions))
        end = rows.stop
        order = np.argsort([mention for window in its_windows for mention in window.mentions])
        reading = Reading(
            detected=found,
            windows=its_windows,
            slots=SlotEmbeddings(*(array[rows][order] for array in slots)),
            sentence=embeddings[rows, 0],
            nearby=embeddings[rows, 1],
            sentence_spans=[_sentence_around(text, span) for span in found.spans],
            known=text.known,
        )
        readings.append(reading)
    return readings


def _read_windows(model: Model, windows: Sequence[Sequence[Window]]) -> SlotEmbeddings:
    passages = [window.passage for of_document in windows for window in of_document]
    if passages:
        return model.read(passages)
    nothing = np.empty((0, model.config.shape.width), np.float32)
    return SlotEmbeddings(nothing, nothing, nothing)


def _sentence_around(text: Sentences, span: Span) -> Span:
    tokens, _ = text.around(*span)
    return text.tokens.offsets[tokens.start][0], text.tokens.offsets[tokens.stop - 1][1]
