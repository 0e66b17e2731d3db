"""Which spans of a text overlap which."""

import numpy as np

from kbexpand.model.batch import ranges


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
