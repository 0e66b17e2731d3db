"""What a model is, apart from its weights."""

from typing import Literal

from pydantic import Field

from kbexpand.records.core import Record

Kind = Literal["adapter", "paper"]


class Shape(Record):
    """The base transformer's dimensions."""

    vocabulary: int
    width: int
    layers: int
    heads: int
    inner_width: int
    positions: int
    norm_epsilon: float


class Dense(Record):
    """A sentence encoder's last projection."""

    inputs: int
    outputs: int
    activation: Literal["Identity", "Tanh", "ReLU", "GELU"]


class SentenceModules(Record):
    """What a sentence encoder does before and after its transformer."""

    pooling: Literal["mean", "cls", "max"] = "mean"
    prompt: str = ""
    """It goes before an entity's description, and before each of its names."""
    query_prompt: str = ""
    lower_case: bool = False
    dense: list[Dense] = Field(default_factory=list)


class Method(Record):
    """The choices that separate the recipes. The defaults are `warm`'s, and the untrained model's."""

    warm_rows: bool = True
    """B′ starts as the descriptions' embeddings, and rows have unit length. Otherwise it starts random."""
    adapter: bool = True
    """With warm rows, the base stays frozen under an adapter. Otherwise its whole transformer is trained."""
    slot_words: bool = True
    """A slot's input includes the mean embedding of its mention's words."""
    description_pooling: Literal["mean", "cls"] = "mean"
    modules: SentenceModules | None = Field(default=None, exclude_if=lambda modules: modules is None)
    """The base's own, which replace a plain mean. A model without them keeps the fingerprint that it had."""
    description_tokens: int = Field(default=56, ge=4)
    sentences: int = Field(default=3, ge=1)
    sentence_tokens: int = Field(default=24, ge=2)
    """Tokens read around the link in each sentence."""
    scorer: bool = True
    """Score with `Scorer`, which can answer "none". Otherwise the score is the paper's `B‴ m`."""
    window_tokens: int = Field(default=128, ge=8)
    window_slots: int = Field(default=32, ge=1)
    ensemble: Literal["evidence", "mean"] = "evidence"
    """Weigh the two estimates of a row by how much each encoder read, or take the paper's plain mean."""
    confident: float = Field(default=0.7, gt=0, le=1)
    """A round of decoding fixes every mention that is surer than this. At 1 it fixes one, as in the paper."""

    @property
    def kind(self) -> Kind:
        """The kind of model that these choices make."""
        return "adapter" if self.adapter and self.warm_rows else "paper"


class ModelConfig(Record):
    """What a stored model says of itself."""

    base: str
    shape: Shape
    method: Method
    trained: bool = False
    default: str | None = None
    """The id of the shipped weights that its training started from."""
    place_layers: int = 0
    """Of the transformer under the place heads, if an earlier release trained some."""
    own_spans: bool = Field(default=False, exclude_if=lambda own: not own)
    """Whether it stores a span model. Without one it uses the package's, and keeps the id that it had."""
