"""The default model. Its base stays frozen and reads each text once, and only a small adapter learns."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional as F

from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.base import Model, SlotEmbeddings
from kbexpand.model.batch import Passage
from kbexpand.model.fitted_parts import default_adapter
from kbexpand.model.matrix import SHARPNESS, mean_rows


class AdapterModel(Model):
    """It has no B′. On a base with no adapter, `m` is the direction of the mention's words."""

    linking_parts = ("description",)

    @property
    def adapter(self) -> EDAdapter | None:
        """The stored adapter, or else the one that the package ships for this base."""
        adapter = self.trained_adapter or self._shipped_adapter
        return adapter and self._on_device(adapter)

    @cached_property
    def _shipped_adapter(self) -> EDAdapter | None:
        return default_adapter(self.description.transformer)

    @property
    def confident(self) -> float:
        """The scorer compares a document's mentions with each other, so one round settles them all."""
        return 0.0 if self.config.method.scorer else self.config.method.confident

    def read(self, windows: Sequence[Passage]) -> SlotEmbeddings:
        """A mention that is a whole text has no context to read, so the scorer does without the adapter."""
        surfaces = surface_embeddings(windows)
        counts = [len(window.slots) for window in windows]
        adapted = np.zeros_like(surfaces)
        is_read = [_has_context(window) or not self.config.method.scorer for window in windows]
        if self.adapter and any(is_read):
            read = [window for window, wanted in zip(windows, is_read, strict=True) if wanted]
            adapted[np.repeat(is_read, counts)] = self.adapter.read(read, self.description.transformer)
        mentions = np.where(adapted.any(axis=1, keepdims=True), adapted, surfaces)
        return SlotEmbeddings(mentions, surfaces, adapted)

    def read_again(self, windows: Sequence[Passage], shown: np.ndarray) -> np.ndarray:
        """Only the slots are computed again, since the words do not read them."""
        if self.adapter is None:
            return surface_embeddings(windows)
        return self.adapter.read(windows, self.description.transformer, shown)

    def entity_rows(self, estimates: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The adapter changes each estimate first."""
        if self.adapter is None:
            return mean_rows(estimates, shares)
        return self.adapter.entity_rows(estimates, shares)


def _states(window: Passage) -> np.ndarray:
    assert window.states is not None
    return window.states


def _has_context(window: Passage) -> bool:
    return list(window.slots) != [(0, len(window.words))]


def surface_embeddings(windows: Sequence[Passage]) -> np.ndarray:
    """Return the centred mean output of each slot's words, at the length that `m` has."""
    means = [_states(window)[first:last].mean(axis=0) for window in windows for first, last in window.slots]
    states = torch.from_numpy(np.array(means))
    return SHARPNESS * F.normalize(states - states.mean(dim=1, keepdim=True)).numpy()
