"""Where the scorer has erred on this catalogue, summed over the labels."""

import numpy as np

from kbexpand.linking.labels.sightings import probabilities
from kbexpand.model.labels import Residuals

_SURE = 6.0
"""Log odds are cut here, so that one label cannot tell much of all the sure links."""


def terms(log_odds: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """Return [mentions, candidates, terms]: what a catalogue's parameters multiply.

    The first term is 1, so its parameter says how often an answer is there at all. The second is the log
    odds, so its parameter says how far to trust the scorer. The traits follow.
    """
    trusted = log_odds.clip(-_SURE, _SURE)[..., None] / _SURE
    return np.concatenate([np.ones_like(trusted), trusted, traits], axis=-1)


def residuals(log_odds: np.ndarray, traits: np.ndarray, right: np.ndarray) -> Residuals:
    """Return the slope and the curvature of the labels' log likelihood, where every parameter is zero.

    `right` [labels, candidates] marks each label's answer. A last term marks the scorer's choice, be that a
    candidate or "none". It takes up the errors of those who label mostly the mistakes.
    """
    shares = _with_none(probabilities(log_odds))
    right = _with_none(right.astype(np.float32))
    chosen = np.eye(shares.shape[1], dtype=np.float32)[shares.argmax(axis=1)]
    values = np.pad(terms(log_odds, traits), ((0, 0), (0, 1), (0, 0)))
    values = np.concatenate([values, chosen[..., None]], axis=-1)
    centred = values - np.einsum("lc,lct->lt", shares, values)[:, None]
    slopes = np.einsum("lc,lct->lt", right, centred)
    weighted = (np.sqrt(shares)[..., None] * centred).reshape(-1, values.shape[-1])
    return Residuals(slopes.sum(axis=0), weighted.T @ weighted, slopes.T @ slopes)


def _with_none(shares: np.ndarray) -> np.ndarray:
    rest = 1 - shares.sum(axis=1, keepdims=True)
    return np.concatenate([shares, rest.clip(min=0)], axis=1)
