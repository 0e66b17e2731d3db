"""Declaring a feature: its function, its direction, and its words."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

Given = TypeVar("Given")
Column = np.ndarray
"""A feature's value for each candidate."""
Columns = dict[str, Column]


class Feature(NamedTuple):
    """One thing that the scorer is told about a candidate."""

    topic: str
    """What a reader would put it down to: the name, counts, the context, the document or geography."""
    direction: int
    """`UP`, `DOWN` or `FREE`."""
    words: str
    """What holds of a candidate that has much of it."""


class Group(Generic[Given]):
    """The features that are computed from one kind of value."""

    def __init__(self, topic: str) -> None:
        self.features: dict[str, Feature] = {}
        self._topic = topic
        self._functions: dict[str, Callable[[Given], Column]] = {}

    def feature(
        self, direction: int, topic: str | None = None
    ) -> Callable[[Callable[[Given], Column]], Callable[[Given], Column]]:
        """Declare a function as a feature. The first line of its docstring gives the words of `--explain`.

        Stored scorers know it by the function's name, so a name must keep its meaning.
        """

        def declare(function: Callable[[Given], Column]) -> Callable[[Given], Column]:
            sentence = (function.__doc__ or function.__name__).splitlines()[0]
            words = sentence[0].lower() + sentence[1:].removesuffix(".")
            self.features[function.__name__] = Feature(topic or self._topic, direction, words)
            self._functions[function.__name__] = function
            return function

        return declare

    def columns(self, given: Given) -> Columns:
        """Return every feature of the group, by its name."""
        return {name: function(given) for name, function in self._functions.items()}
