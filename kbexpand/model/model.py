"""A whole model: the ED model, B′, the two encoders, the scorer, the tokenizer, and any place heads."""

import math
from functools import cached_property

import torch
from torch import Tensor, nn

from kbexpand.model.adapter import EDAdapter
from kbexpand.model.batch import Batch
from kbexpand.model.config import Method, ModelConfig
from kbexpand.model.default_adapter import default_adapter
from kbexpand.model.device import best_device
from kbexpand.model.ed import EDModel
from kbexpand.model.encoders import DescriptionEncoder, HyperlinkEncoder
from kbexpand.model.matrix import SHARPNESS
from kbexpand.model.places.heads import PlaceHeads
from kbexpand.model.pretrained import load_base, with_own_modules
from kbexpand.model.scorer import Scorer
from kbexpand.model.shipped import default_id
from kbexpand.model.spans.default import default_span_model
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.spans.place_types import PlaceTypes, default_place_types
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.records.errors import InputError

_LINEAR_GELU = 4.0
"""Above this, GELU is the identity."""


class Model(nn.Module):
    rows: Tensor
    """B′: [entities, width]."""
    row_keys: Tensor
    """For each row of B′, a hash of the id, name and description that it was learned for."""

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        """A model with no weights yet: see `untrained` and `storage.load_model`."""
        super().__init__()
        self.config, self.tokenizer = config, tokenizer
        with torch.device("meta"):
            self.ed = EDModel(config)
            self.description = DescriptionEncoder(config)
            self.hyperlink = HyperlinkEncoder(config)
            self.places = PlaceHeads(config.shape, config.place_layers) if config.place_layers else None
            self.own_spans = SpanModel(config.shape.width) if config.own_spans else None
        self.own_adapter: EDAdapter | None = None
        """One that its user trained. No stored row depends on it."""
        self.scorer = Scorer.default()
        self.cosine_ranges: dict[str, tuple[float, float]] | None = None
        """How alike this base finds unrelated and equal names, once linking has measured it."""
        self.only_links = False
        """Whether it will not be trained."""
        self.register_buffer("rows", torch.empty(0, config.shape.width))
        self.register_buffer("row_keys", torch.empty(0, dtype=torch.int64))
        self.eval()

    @classmethod
    def untrained(cls, base: str, method: Method | None = None) -> "Model":
        """A model on a pretrained base. On a sentence encoder, the default method already links."""
        method = method or Method()
        shape, weights, tokenizer = load_base(base)
        method, dense = with_own_modules(base, shape, method)
        sentences = 1 + method.sentences * (method.sentence_tokens + 1)
        if (longest := max(method.window_tokens, method.description_tokens, sentences)) > shape.positions:
            raise InputError(
                f"the recipe reads {longest} tokens at once, and {base} at most {shape.positions}. "
                "Lower window_tokens, description_tokens, or sentences and sentence_tokens."
            )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # The same base always gives the same files.
            model = cls(ModelConfig(base=base, shape=shape, method=method), tokenizer)
            for part in (model.ed, model.description, model.hyperlink):
                part.transformer.load_state_dict(weights, assign=True)
                part.head.weight = nn.Parameter(torch.eye(shape.width))
                part.head.bias = nn.Parameter(torch.zeros(shape.width))
            for encoder in (model.description, model.hyperlink):
                encoder.dense.load_state_dict(dense, assign=True)
            model.ed.head_norm = nn.LayerNorm(shape.width, shape.norm_epsilon)
            with torch.no_grad():
                if method.warm_rows:  # m starts as the slot's own output, which is already near its row.
                    model.ed.head.bias.fill_(_LINEAR_GELU)
                    model.ed.head_norm.weight.fill_(SHARPNESS / math.sqrt(shape.width))
                else:
                    model.ed.head.weight.normal_(std=0.02)
                    model.ed.transformer.slots.mask.normal_(std=0.02)
        return model

    def add_place_heads(self) -> None:
        """Untrained ones, on the description encoder's lower layers: the top third only pools a sentence."""
        self.config.place_layers = math.ceil(2 * self.config.shape.layers / 3)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.places = PlaceHeads(self.config.shape, self.config.place_layers).eval()
        weights = self.description.transformer.state_dict()
        self.places.transformer.load_state_dict(weights, strict=False, assign=True)

    @property
    def spans(self) -> SpanModel:
        """Its own span model or else the one that the package ships, which is read at first use."""
        spans = self.own_spans or self._shipped_spans
        return spans if spans.edges.weight.device == self.device else spans.to(self.device)

    @cached_property
    def _shipped_spans(self) -> SpanModel:
        return default_span_model(self.description.transformer)

    @cached_property
    def place_types(self) -> PlaceTypes | None:
        """What types the mentions that are found where there are no place heads. It stays on the CPU."""
        return default_place_types(self.description.transformer)

    def keep_spans(self, spans: SpanModel) -> None:
        """Store this span model, which must have a reader, with the rest. No row depends on it."""
        self.own_spans, self.config.own_spans = spans, True

    def mark_trained(self, only_adapted: bool = False) -> None:
        """It then keeps the adapter that it has, since its scorer was fitted beside that one."""
        self.own_adapter, self.config.only_adapted = self.adapter, only_adapted
        if not self.config.trained:
            self.config.trained, self.config.default = True, default_id()

    @property
    def adapter(self) -> EDAdapter | None:
        """Its own or else the package's, which fits only a base that no training has changed."""
        method, adapter = self.config.method, self.own_adapter
        if not (adapter or self.config.trained or len(self.rows)) and method.adapter and method.warm_rows:
            adapter = self._shipped_adapter
        return adapter.to(self.device) if adapter and adapter.mask.device != self.device else adapter

    @cached_property
    def _shipped_adapter(self) -> EDAdapter | None:
        return default_adapter(self.description.transformer)

    @property
    def rereads(self) -> bool:
        """Whether linking feeds in the rows of the entities that it has settled, and reads again."""
        return self.config.has_learned_rows or not self.config.method.scorer

    @property
    def reads_windows(self) -> bool:
        """Otherwise linking spares the pass of `ed`, and works on the description encoder's outputs."""
        needs_ed = not (self.config.method.scorer or self.adapter)
        return self.config.has_learned_rows or needs_ed or not self.only_links

    @property
    def decoding_adapter(self) -> EDAdapter | None:
        """The adapter, where it stands in for `ed`. Beside `ed`, it only gives the scorer its features."""
        return None if self.reads_windows else self.adapter

    def mentions(self, batch: Batch, rows: Tensor, masked: Tensor) -> Tensor:
        """The paper's `m` for each slot."""
        if adapter := self.decoding_adapter:
            return adapter(batch, self.description.transformer.words.weight, rows, masked)
        return self.ed.mentions(batch, rows, masked)

    @property
    def device(self) -> torch.device:
        return self.ed.head.weight.device

    def use_best_device(self) -> "Model":
        """Move the transformers to a GPU if there is one. B′ and the scorer stay on the CPU."""
        device = best_device()
        for part in filter(None, (self.ed, self.description, self.hyperlink, self.places)):
            part.to(device)
        return self
