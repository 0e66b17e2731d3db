"""What every kind of model has, and what linking may ask of it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.batch import Passage
from kbexpand.model.config import ModelConfig
from kbexpand.model.device import best_device
from kbexpand.model.encoders import DescriptionEncoder, HyperlinkEncoder
from kbexpand.model.fitted_parts import default_span_model
from kbexpand.model.scorer.mentions import MentionModel
from kbexpand.model.scorer.network import Scorer
from kbexpand.model.shipped import default_id
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.tokenizer import Tokenizer

Part = TypeVar("Part", bound=nn.Module)


class SlotEmbeddings(NamedTuple):
    """What a model makes of some windows when every slot is masked. Each array is [slots, width]."""

    mentions: np.ndarray
    """The paper's `m`, which is scored against `Model.entity_rows`."""
    surfaces: np.ndarray
    """The mention in the space of the encoders' estimates, for the scorer's cosines."""
    adapted: np.ndarray
    """The adapter's `m`, or zeros where no adapter has read the slot."""


class Model(nn.Module, ABC):
    """The two encoders, the scorer and the span model, around an ED model of one kind or the other.

    A window is a `Passage` without special tokens, which holds the description encoder's `states`.
    """

    linking_parts: ClassVar[tuple[str, ...]]
    """The attributes that hold the transformers which linking runs."""
    rows: Tensor
    """B′: [entities, width]."""
    row_keys: Tensor
    """For each row of B′, a hash of the id, name and description that it was learned for."""

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        """Make a model with no weights yet: see `kinds.untrained_model` and `storage.load_model`."""
        super().__init__()
        self.config = config
        self.tokenizer = tokenizer
        with torch.device("meta"):
            self.description = DescriptionEncoder(config)
            self.hyperlink = HyperlinkEncoder(config)
        self.own_spans: SpanModel | None = None
        self.earlier_places: nn.Module | None = None
        """The place heads that an earlier release trained. Calling them returns a text's `Places`."""
        self.trained_adapter: EDAdapter | None = None
        """An adapter that is stored with the model. No stored row depends on it."""
        self.scorer = Scorer.default()
        self.cosine_ranges: dict[str, tuple[float, float]] | None = None
        """How alike this base finds unrelated and equal names, once linking has measured it."""
        self.fast = False
        """Whether linking may use half precision, in which a score depends a little on its batch."""
        self.register_buffer("rows", torch.empty(0, config.shape.width))
        self.register_buffer("row_keys", torch.empty(0, dtype=torch.int64))

    def start_from(self, transformer: dict[str, Tensor], dense: dict[str, Tensor]) -> None:
        """Take the weights of a pretrained base, and of the dense layers that follow its pooling."""
        width = self.config.shape.width
        for encoder in (self.description, self.hyperlink):
            encoder.transformer.load_state_dict(transformer, assign=True)
            encoder.dense.load_state_dict(dense, assign=True)
            encoder.head.weight = nn.Parameter(torch.eye(width))
            encoder.head.bias = nn.Parameter(torch.zeros(width))

    @abstractmethod
    def read(self, windows: Sequence[Passage]) -> SlotEmbeddings:
        """Return the embeddings of the windows' slots, in their order, with every slot masked."""

    @abstractmethod
    def read_again(self, windows: Sequence[Passage], shown: np.ndarray) -> np.ndarray:
        """Return each slot's `m` when it reads its row of `shown` [slots, width]. Zeros mask a slot."""

    @abstractmethod
    def entity_rows(self, estimates: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return rows of B‴, from the encoders' estimates [entities, 2, width] and the second one's share."""

    @property
    def confident(self) -> float:
        """The score above which a round of decoding settles a mention."""
        return self.config.method.confident

    @property
    def adapter(self) -> EDAdapter | None:
        """The adapter whose `m` the scorer is told of, if there is one."""
        return self.trained_adapter and self._on_device(self.trained_adapter)

    @property
    def mentions(self) -> MentionModel | None:
        """What says whether a span of raw text is a mention. It needs the scorer that it was fitted with."""
        return self.scorer.mentions if self.config.method.scorer else None

    @property
    def spans(self) -> SpanModel:
        """The stored span model or else the one that the package ships, which is read at first use."""
        return self._on_device(self.own_spans or self.shipped_spans)

    @cached_property
    def shipped_spans(self) -> SpanModel:
        """The span model that the package ships for this base."""
        return default_span_model(self.description.transformer)

    def keep_spans(self, spans: SpanModel | None) -> None:
        """Store this span model, which must have a reader, or with None go back to the shipped one."""
        self.own_spans = spans
        self.config.own_spans = spans is not None

    def mark_trained(self) -> None:
        """Record that a user trained it. It then keeps its adapter, beside which its scorer was fitted."""
        self.trained_adapter = self.adapter
        if not self.config.trained:
            self.config.trained = True
            self.config.default = default_id()

    def copy(self) -> Self:
        """Return a model with the same parts, any of which can be replaced without changing this one."""
        twin = copy.copy(self)
        twin.become(self)
        return twin

    def become(self, other: "Model") -> None:
        """Take the parts and the settings of another model of the same kind."""
        self.__dict__ = vars(other) | {"_modules": dict(other._modules), "_buffers": dict(other._buffers)}
        self.config = other.config.model_copy(deep=True)

    @property
    def device(self) -> torch.device:
        """Where the transformers are."""
        return self.description.head.weight.device

    def use_best_device(self) -> Self:
        """Move the transformers to a GPU if there is one. B′ and the scorer stay on the CPU."""
        device = best_device()
        for name in {*self.linking_parts, "hyperlink", "earlier_places"}:
            part = getattr(self, name)
            if part is not None:
                part.to(device)
        return self

    def _on_device(self, part: Part) -> Part:
        is_there = next(part.parameters()).device == self.device
        return part if is_there else part.to(self.device)
