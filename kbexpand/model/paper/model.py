"""The paper's model. A whole transformer reads each window with its slots, and learns beside B′."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from kbexpand.model.base import Model, SlotEmbeddings
from kbexpand.model.batch import Batch, Passage, slot_batches
from kbexpand.model.config import ModelConfig
from kbexpand.model.matrix import SHARPNESS, mean_rows
from kbexpand.model.paper.network import EDModel
from kbexpand.model.passages import with_special_tokens
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.records.abandoning import stop_if_abandoned

_LINEAR_GELU = 4.0
"""Above this, GELU is the identity."""


class PaperModel(Model):
    """One that was fine-tuned from the default by an earlier release also holds that default's adapter."""

    linking_parts = ("description", "ed")

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        with torch.device("meta"):
            self.ed = EDModel(config)

    def start_from(self, transformer: dict[str, Tensor], dense: dict[str, Tensor]) -> None:
        """With a warm start, `m` begins as the slot's output, which is already near its row."""
        super().start_from(transformer, dense)
        shape = self.config.shape
        self.ed.transformer.load_state_dict(transformer, assign=True)
        self.ed.head.weight = nn.Parameter(torch.eye(shape.width))
        self.ed.head.bias = nn.Parameter(torch.zeros(shape.width))
        self.ed.head_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
        with torch.no_grad():
            if self.config.method.warm_rows:
                self.ed.head.bias.fill_(_LINEAR_GELU)
                self.ed.head_norm.weight.fill_(SHARPNESS / math.sqrt(shape.width))
            else:
                self.ed.head.weight.normal_(std=0.02)
                self.ed.transformer.slots.mask.normal_(std=0.02)

    @torch.no_grad()
    def read(self, windows: Sequence[Passage]) -> SlotEmbeddings:
        """The encoders learned to make rows of B′, so `m` is in their space too."""
        mentions = self._blank(windows)
        for slots, batch in self._batches(windows):
            mentions[slots] = self.ed(batch).mentions.float().cpu().numpy()
        adapter = self.adapter
        adapted = adapter.read(windows, self.description.transformer) if adapter else self._blank(windows)
        return SlotEmbeddings(mentions, mentions, adapted)

    @torch.no_grad()
    def read_again(self, windows: Sequence[Passage], shown: np.ndarray) -> np.ndarray:
        """The whole transformer runs again, since its words read the slots."""
        mentions = self._blank(windows)
        for slots, batch in self._batches(windows):
            rows = torch.from_numpy(shown[slots]).to(self.device)
            mentions[slots] = self.ed.mentions(batch, rows, ~rows.any(dim=1)).float().cpu().numpy()
        return mentions

    def entity_rows(self, estimates: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """An entity of B′ has its row in place of the first estimate, and no second."""
        return mean_rows(estimates, shares)

    def _batches(self, windows: Sequence[Passage]) -> Iterator[tuple[np.ndarray, Batch]]:
        self.ed.transformer.fast = self.fast
        passages = [with_special_tokens(window, self.tokenizer) for window in windows]
        for slots, batch in slot_batches(passages, self.device):
            stop_if_abandoned()
            yield slots, batch

    def _blank(self, windows: Sequence[Passage]) -> np.ndarray:
        slots = sum(len(window.slots) for window in windows)
        return np.zeros((slots, self.config.shape.width), np.float32)
