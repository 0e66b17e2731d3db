"""Putting every base's cosines in one range. Some, such as e5, give even unrelated texts a cosine of 0.8."""

from typing import TypeVar

import numpy as np
import torch

from kbexpand.linking.detect import given_mentions
from kbexpand.linking.reading import read
from kbexpand.linking.sentences import embed, read_sentences
from kbexpand.model.base import Model
from kbexpand.records.core import Document, Mention
from kbexpand.store.rows import unit

KINDS = {
    "meaning": ("meaning", "meaning_mean", "meaning_description", "meaning_name"),
    "mention": ("mention", "mention_description", "mention_hyperlink", "mention_everywhere"),
    "window": ("window", "window_hyperlink", "topic", "topic_hyperlink"),
    "sentence": ("sentence", "nearby"),
}
"""The features that are cosines, by what is compared with the entity."""
_UNRELATED = (
    "Harbour bridge", "chronic asthma", "Steel garden chair", "Minister of finance",
    "Violin sonata", "Lake trout", "Mortgage lender", "Wireless router",
    "Medieval poetry", "Rice porridge", "Football stadium", "Solar eclipse",
)  # fmt: skip
_USUAL, _HIGH = 0.1, 0.3
"""About the cosine of unrelated names on the default bases, and the one above which a base is stretched."""

Array = TypeVar("Array", np.ndarray, torch.Tensor)


def stretched(cosines: Array, kind: str, model: Model) -> Array:
    """Zero stands for a missing vector, and stays."""
    if model.cosine_ranges is None:
        model.cosine_ranges = _ranges(model)
    if not model.scorer.stretches_cosines or model.cosine_ranges["meaning"][0] < _HIGH:
        return cosines
    floor, ceiling = model.cosine_ranges[kind]
    return (_USUAL + (1 - _USUAL) * (cosines - floor) / max(ceiling - floor, 0.01)).clip(0, 1) * (
        cosines != 0
    )


def _ranges(model: Model) -> dict[str, tuple[float, float]]:
    """For each kind, the mean cosine of a name to the unrelated ones, and to itself."""
    documents = [Document(text=name, mentions=[Mention(start=0, end=len(name))]) for name in _UNRELATED]
    sentences = read_sentences(model, documents)
    readings = read(model, [given_mentions(model, document, False) for document in documents], sentences)
    names, same, ranges = embed(model, _UNRELATED), np.eye(len(_UNRELATED), dtype=bool), {}
    probes = {
        "meaning": names,
        "mention": np.concatenate([reading.slots.surfaces for reading in readings]),
        "window": np.concatenate([reading.slots.windows for reading in readings]),
        "sentence": np.concatenate([reading.sentence for reading in readings]),
    }
    for kind, asked in probes.items():
        cosines = unit(asked) @ names.T
        ranges[kind] = float(cosines[~same].mean()), float(cosines[same].mean())
    return ranges
