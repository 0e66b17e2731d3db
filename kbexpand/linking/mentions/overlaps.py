"""Which spans of a text overlap which."""

from collections.abc import Iterable, Sequence

import numpy as np

from kbexpand.model.batch import Span, ranges


class Overlaps:
    """Each two spans that share a character, once each way round."""

    def __init__(self, spans: np.ndarray) -> None:
        """`spans` is [spans, 2], in the order of their starts."""
        starts, ends = spans.T
        self.lengths = ends - starts
        numbers = np.arange(len(spans))
        counts = (starts.searchsorted(ends) - numbers - 1).clip(min=0)
        earlier = np.repeat(numbers, counts)
        later = ranges(numbers + 1, counts)
        self.span = np.concatenate([earlier, later])
        self.other = np.concatenate([later, earlier])
        self.is_longer = self.lengths[self.other] > self.lengths[self.span]
        self.is_around = (starts[self.other] <= starts[self.span]) & (ends[self.span] <= ends[self.other])
        """These two say, for each pair, how the other stands to the span."""

    def most(self, values: np.ndarray, where: np.ndarray | bool = True) -> np.ndarray:
        """Return, for each span, the largest value of the others in the pairs that `where` marks, or 0."""
        found = np.zeros(len(values))
        np.maximum.at(found, self.span, values[self.other] * where)
        return found


def without_overlaps(spans: Sequence[Span], order: Iterable[int]) -> list[int]:
    """Return the numbers of the spans that overlap none which was kept before them, in this order."""
    is_taken = bytearray(max((end for _, end in spans), default=0))
    kept = []
    for number in order:
        start, end = spans[number]
        if not any(is_taken[start:end]):
            is_taken[start:end] = b"\1" * (end - start)
            kept.append(number)
    return kept
