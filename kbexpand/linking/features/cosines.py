"""Putting every base's cosines in one range. Some, such as e5, give even unrelated texts a cosine of 0.8."""

import numpy as np

from kbexpand.linking.detect import given_mentions
from kbexpand.linking.reading import read
from kbexpand.linking.sentences import embed, read_sentences
from kbexpand.model.base import Model
from kbexpand.records.core import Document, Mention
from kbexpand.store.rows import unit

COSINES = {
    "meaning": "meaning",
    "meaning_mean": "meaning",
    "meaning_description": "meaning",
    "mention": "mention",
    "sentence": "sentence",
}
"""The features that are cosines, each with the kind of embedding that is compared with the entity."""
_UNRELATED = (
    "Harbour bridge", "chronic asthma", "Steel garden chair", "Minister of finance",
    "Violin sonata", "Lake trout", "Mortgage lender", "Wireless router",
    "Medieval poetry", "Rice porridge", "Football stadium", "Solar eclipse",
)  # fmt: skip
_USUAL = 0.1
"""About the cosine of unrelated names on the default bases."""
_HIGH = 0.3
"""A base on which it is higher than this is rescaled."""


def rescaled(cosines: np.ndarray, kind: str, model: Model) -> np.ndarray:
    """Return the cosines in the default bases' range. Zero stands for a missing vector, and stays."""
    if model.cosine_ranges is None:
        model.cosine_ranges = _ranges(model)
    if model.cosine_ranges["meaning"][0] < _HIGH:
        return cosines
    floor, ceiling = model.cosine_ranges[kind]
    moved = _USUAL + (1 - _USUAL) * (cosines - floor) / max(ceiling - floor, 0.01)
    return moved.clip(0, 1) * (cosines != 0)


def _ranges(model: Model) -> dict[str, tuple[float, float]]:
    """Return, for each kind, the mean cosine of a name to the unrelated ones, and to itself."""
    documents = [Document(text=name, mentions=[Mention(start=0, end=len(name))]) for name in _UNRELATED]
    sentences = read_sentences(model, documents)
    readings = read(model, [given_mentions(model, document, False) for document in documents], sentences)
    names = embed(model, _UNRELATED)
    probes = {
        "meaning": names,
        "mention": np.concatenate([reading.slots.surfaces for reading in readings]),
        "sentence": np.concatenate([reading.sentence for reading in readings]),
    }
    same = np.eye(len(_UNRELATED), dtype=bool)
    ranges = {}
    for kind, asked in probes.items():
        cosines = unit(asked) @ names.T
        ranges[kind] = float(cosines[~same].mean()), float(cosines[same].mean())
    return ranges
