"""Pairing the columns of a table with a catalogue's attributes where their headers differ."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kbexpand.linking.columns.column import Catalogue
from kbexpand.linking.columns.comparison import Row
from kbexpand.linking.columns.records import WHOLE, entity_values
from kbexpand.store.view import View

_LIKELIEST = 20
"""The candidates of each row that are compared."""
_MOST_HEADERS, _MOST_ATTRIBUTES = 30, 50
"""The first columns that are left over are tried, against the attributes that most candidates have."""
_SHARES = np.array([0.1, 0.5, 0.9])
"""The shares of rows for which a pairing is tried, since the scorer's candidates may often be wrong."""
_ODDS = 10
"""A pairing must make the rows this many times as likely, and more for each other pairing that was tried."""


def pairs_by_values(
    view: View, rows: Sequence[Row], scored: Sequence[np.ndarray], headers: Sequence[str]
) -> dict[str, str]:
    """Return, for each of these headers that has one, the attribute that best foretells its cells.

    `scored` has the probability of each row's candidates and of "none", so far.
    """
    catalogue = Catalogue.of(view)
    likeliest = [np.argsort(-each[:-1], kind="stable")[:_LIKELIEST].tolist() for each in scored]
    addresses = sorted({row.candidates[n] for row, best in zip(rows, likeliest, strict=True) for n in best})
    numbers = {address: number for number, address in enumerate(addresses)}
    held = entity_values(view, addresses)
    beliefs = np.zeros((len(rows), len(held)))
    for belief, row, best, probabilities in zip(beliefs, rows, likeliest, scored, strict=True):
        belief[[numbers[row.candidates[n]] for n in best]] = probabilities[best]

    counts = Counter(name for values in held for name in values if name != WHOLE)
    attributes = [name for name, _ in counts.most_common(_MOST_ATTRIBUTES)]
    headers = headers[:_MOST_HEADERS]
    cells = [row.values.get(header) for header in headers for row in rows]
    evidence = np.zeros((len(attributes), len(headers)))
    for of_attribute, attribute in zip(evidence, attributes, strict=True):
        _, ratios = catalogue.column(attribute).compare(cells, [values.get(attribute) for values in held])
        gains = (beliefs * (ratios.reshape(len(headers), *beliefs.shape) - 1)).sum(axis=2)
        of_attribute[:] = np.log1p(_SHARES[:, None, None] * gains).sum(axis=2).max(axis=0)
    needed = math.log(_ODDS * evidence.size)
    return {
        header: attributes[int(of_header.argmax())]
        for header, of_header in zip(headers, evidence.T, strict=True)
        if of_header.max() > needed
    }
