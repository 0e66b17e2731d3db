"""What the transformers make of a document's mentions, with every slot masked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from kbexpand.linking.detect import Detected
from kbexpand.linking.sentences import Known, Sentences, sentence_embeddings
from kbexpand.linking.windows import Window, cut_windows
from kbexpand.model.adapter import EDAdapter
from kbexpand.model.batch import Span, by_length
from kbexpand.model.model import Model
from kbexpand.records.abandoning import stop_if_abandoned
from kbexpand.store.rows import unit


@dataclass(frozen=True, eq=False)
class Reading:
    """Of one document. The arrays are [mentions, width]."""

    detected: Detected
    windows: list[Window]
    adapted: np.ndarray
    """The adapter's `m`, or zeros where no adapter has read the mention."""
    mention: np.ndarray
    """The ED model's `m` or, where linking spares its pass, the mean output of the mention's words."""
    window: np.ndarray
    sentence: np.ndarray
    nearby: np.ndarray
    """The embeddings of each mention's window, of its sentence, and of that sentence's other words."""
    sentence_spans: list[Span]
    known: Known


@torch.no_grad()
def read(model: Model, documents: Sequence[Detected], sentences: Sequence[Sentences]) -> list[Reading]:
    spans = [(own, span) for each, own in zip(documents, sentences, strict=True) for span in each.spans]
    sentence, nearby = sentence_embeddings(model, spans).transpose(1, 0, 2)
    (mention, window), readings, end = np.empty((2, *sentence.shape), np.float32), [], 0
    adapted = np.zeros_like(mention)
    for detected, own in zip(documents, sentences, strict=True):
        offsets, rows = own.tokens.offsets, slice(end, end := end + len(detected.mentions))
        windows = cut_windows(own.tokens, detected.spans, model.tokenizer, model.config.method, own.states)
        around = [own.around(*span)[0] for span in detected.spans]
        bounds = [(offsets[tokens.start][0], offsets[tokens.stop - 1][1]) for tokens in around]
        arrays = adapted[rows], mention[rows], window[rows], sentence[rows], nearby[rows]
        readings.append(Reading(detected, windows, *arrays, bounds, own.known))
    if model.reads_windows:
        _read_windows(model, readings)
    else:
        for reading, own in zip(readings, sentences, strict=True):
            _pool_sentences(reading, own)
        mention[:] = model.ed.from_slots(torch.from_numpy(mention).to(model.device)).cpu().numpy()
    if adapter := model.adapter:
        _read_slots(model, adapter, readings)
    return readings


def _read_slots(model: Model, adapter: EDAdapter, readings: Sequence[Reading]) -> None:
    """A mention that is a whole text has no context to read, so the scorer does without its `m`."""
    windows = [
        (reading, window)
        for reading in readings
        for window in reading.windows
        if window.adapted.slots != [(0, len(window.adapted.words))] or not model.config.method.scorer
    ]
    for members, batch in by_length([window.adapted for _, window in windows], model.device):
        stop_if_abandoned()
        slots = adapter(batch, model.description.transformer.words.weight).cpu().numpy()
        for index, own in zip(members, np.split(slots, batch.slot_starts.tolist()[1:]), strict=True):
            reading, window = windows[index]
            reading.adapted[window.mentions] = own


def _read_windows(model: Model, readings: Sequence[Reading]) -> None:
    windows = [(reading, window) for reading in readings for window in reading.windows]
    for members, batch in by_length([window.passage for _, window in windows], model.device):
        stop_if_abandoned()
        output = model.ed(batch)
        slots = np.split(output.mentions.float().cpu().numpy(), batch.slot_starts.tolist()[1:])
        for index, own, context in zip(members, slots, output.contexts.float().cpu().numpy(), strict=True):
            reading, window = windows[index]
            reading.mention[window.mentions], reading.window[window.mentions] = own, context


def _pool_sentences(reading: Reading, sentences: Sentences) -> None:
    """An untrained ED model has the description encoder's weights, and a slot is a copy of its words.

    So the mean output of those words, and of the window's, links as well as a second pass does.
    """
    for window in reading.windows:
        reading.window[window.mentions] = unit(sentences.states[window.tokens].sum(axis=0))
    for slot, span in zip(reading.mention, reading.detected.spans, strict=True):
        slot[:] = sentences.states[slice(*sentences.tokens.span(*span))].mean(axis=0)
