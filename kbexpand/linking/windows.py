"""Cutting a document into windows, so that every mention lies whole in exactly one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kbexpand.model.batch import Passage, Span
from kbexpand.model.config import Method
from kbexpand.model.tokenizer import Tokens


@dataclass(frozen=True)
class Window:
    """A stretch of a document that the ED model reads at once."""

    passage: Passage
    """With no special tokens."""
    mentions: list[int]
    """The mention in each slot, as an index into the document's."""
    tokens: slice
    """Its words, among the document's."""


def cut_windows(
    tokens: Tokens, spans: Sequence[Span], method: Method, states: np.ndarray | None = None
) -> list[Window]:
    """Windows around the mentions at these spans of characters.

    Neighbouring windows overlap, so a mention keeps an eighth of a window of context on each side.
    Text far from every mention is not read. `states` are the base's outputs for the tokens.
    """
    size = method.window_tokens - 2
    core = size - 2 * (size // 8)
    placed = []
    for index, span in enumerate(spans):
        first, last = tokens.span(*span)
        placed.append((first, min(last, first + core), index))
    groups: list[list[tuple[int, int, int]]] = []
    for mention in sorted(placed):
        fits = groups and (len(tokens.ids) <= size or mention[1] - groups[-1][0][0] <= core)
        if not fits or len(groups[-1]) == method.window_slots:
            groups.append([])
        groups[-1].append(mention)
    windows = []
    for group in groups:
        first = group[0][0]
        last = max(mention[1] for mention in group)
        left = max(0, min(first - (size - (last - first)) // 2, len(tokens.ids) - size))
        words = slice(left, left + size)
        slots = [(start - left, end - left) for start, end, _ in group]
        passage = Passage(tokens.ids[words], slots, None if states is None else states[words])
        windows.append(Window(passage, [index for _, _, index in group], words))
    return windows
