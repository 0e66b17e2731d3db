"""A recipe: every choice of a training run, read from YAML."""

from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field

from kbexpand.model.config import Method
from kbexpand.records.core import Id, Record, parse
from kbexpand.records.errors import InputError

_BUNDLED = ("warm", "paper")


class Stage(Record):
    """One run of the optimiser. It ends after its epochs or its share of `--minutes`, whichever is first."""

    epochs: float = Field(gt=0)
    share: float = Field(gt=0)
    learning_rate: float = Field(gt=0)
    batch: int = Field(ge=1)
    """Examples a step, over all workers."""
    micro_batch: int = Field(default=16, ge=1)
    """Examples that one worker holds in memory at once."""
    new_weights_rate: float | None = Field(default=None, gt=0)
    """The learning rate of the slots' embeddings and the head, if it differs."""
    frozen: Literal["nothing", "words", "base"] = "nothing"
    """`words` is the word embeddings; `base` is all that came from the pretrained model."""
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """If it differs from the recipe's."""
    dev_checks: int = Field(default=4, ge=1)
    """How often the loss on withheld examples is measured. The weights with the lowest are kept."""
    patience: int | None = Field(default=None, ge=1)
    """The stage ends early after so many of those checks without a gain."""


class EDStage(Stage):
    """A stage of pretraining the ED model."""

    rows_rate: float = Field(ge=0)
    """The learning rate of B′."""


class HyperlinkStage(Stage):
    """The stage that trains the hyperlink encoder."""

    few_sentences: bool = True
    """Read two sentences of an entity on average, as new entities have, and not all that the encoder can."""


class Pretraining(Record):
    """The ED model's data and loss."""

    stages: list[EDStage] = Field(min_length=1)
    mask_rate: float = Field(gt=0, le=1)
    popularity_offset: bool
    """Add log popularity to the logits, so that `m` need not learn it."""
    rivals_weight: float = Field(ge=0)
    """Of the softmax over the entities that share a link's surface, offset by their prior."""
    context_weight: float = Field(ge=0)
    """Of predicting a window's entities from its mean word output, which keeps that a sentence embedding."""
    density_power: float = Field(ge=0)
    """Above zero, windows that are rich in links come earlier in each epoch."""
    namesakes: int = Field(default=0, ge=0)
    """This many rarer entities that compete for a name have rows too, until pretraining ends."""
    look_alikes: int = Field(default=0, ge=0)
    """An adapter also tells each link from so many of the entities that the bare base would take it for.

    Every entity is then encoded before the first step."""
    slots_outside_rows: bool = True
    """A link to an entity outside B′ has a slot too, which stays masked. Otherwise it is plain text."""


class ScorerRound(Record):
    """The training of several small networks."""

    steps: int = Field(ge=1)
    learning_rate: float = Field(gt=0)
    weight_decay: float = Field(ge=0)
    dropout: float = Field(ge=0, lt=1)
    """The share of a mention's features that are hidden at each reading."""


class ScorerFit(Record):
    """Fitting a scorer afresh, on a collection of many fields."""

    differences: Stage
    members: int = Field(ge=2)
    """Its networks. The families of sets are dealt among them, and each never sees those that it is dealt."""
    draft: ScorerRound
    draft_mentions: int = Field(ge=1)
    """The draft, which guesses at each document's other mentions, learns from so many of each set."""
    networks: ScorerRound
    mentions: ScorerRound
    """The mention model's."""
    most_absent: float = Field(ge=0, lt=1)
    """The threshold lets at most this share of the mentions whose answer is absent be linked all the same."""


class ScorerStage(Record):
    """Adapting the scorer to a corpus."""

    share: float = Field(default=0.2, gt=0)
    withheld: float = Field(default=0.03, ge=0, lt=1)
    """The fraction of pages that it trains on, and that nothing else may see."""
    max_pages: int = Field(default=1000, ge=0)


class Check(Record):
    """The last stage. What links its pages worse than the default model does is not kept."""

    withheld: float = Field(default=0.1, ge=0, lt=1)
    """The fraction of pages that it links, and that nothing else may see."""
    max_pages: int = Field(default=50, ge=0)


class SpanStage(Stage):
    """Its examples are excerpts of up to 1,600 characters."""

    max_pages: int = Field(default=1000, ge=0)
    """Of those with links. With fewer than 50, the model keeps the shipped span model."""


class SpanFit(Stage):
    """Fitting a default span model, on texts of many fields."""

    without_encoder: float = Field(ge=0, lt=1)
    """The share of the batches that are read with no encoder, as on a base that the model does not know."""
    kept_of_start: float = Field(ge=0, lt=1)
    """The result is a weighted mean of the trained and the starting weights, which forgets less."""
    left_out: list[str] = Field(default_factory=list)
    """The families of sets that are only scored."""


class Recipe(Record):
    """All the settings of a run."""

    base: str | None
    """A hub name or a folder. Null picks a sentence encoder by the corpus's language."""
    method: Method
    rows: int = Field(ge=1)
    """B′ covers this many of the most linked entities."""
    rows_share: float = Field(gt=0)
    """If warm rows take more than this share of the time, B′ stops at the entities encoded by then."""
    pretraining: Pretraining
    description: Stage
    hyperlink: HyperlinkStage
    scorer: ScorerStage = ScorerStage()
    spans: SpanStage = SpanStage(
        epochs=3, share=0.1, batch=4, learning_rate=3e-4, new_weights_rate=1e-3, dropout=0.1
    )
    scorer_fit: ScorerFit | None = None
    """Given this, `train` takes a collection, and fits only the scorer."""
    span_fit: SpanFit | None = None
    """Given this, `train` takes a folder of labelled texts, and fits only the span model."""
    check: Check = Check()
    places: Stage = Stage(epochs=3, share=1, batch=16, learning_rate=8e-4, new_weights_rate=3e-3)
    """The one stage of `train-places`."""
    dropout: float = Field(ge=0, lt=1)
    zero_stage: Literal[1, 2] = 2
    checkpoint_seconds: float = Field(default=300, ge=0)
    """The shortest time between two checkpoints of a stage."""
    checkpoint_share: float = Field(default=0.05, gt=0, le=1)
    """They are further apart if they would otherwise take more than this share of the time."""
    seed: int = Field(default=0, ge=0)
    unseen: list[Id] = Field(default_factory=list)
    """Entities that training must not see, so that their registration can be measured."""


def load_recipe(name_or_file: str) -> Recipe:
    """A bundled recipe, or a file. A file gives only what differs from the recipe that it `extends`."""
    if name_or_file in _BUNDLED:
        return Recipe.model_validate(_bundled(name_or_file))
    try:
        settings = yaml.safe_load(Path(name_or_file).read_bytes())
    except OSError:
        raise InputError(f"{name_or_file}: no such recipe. Give warm, paper, or a YAML file.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{name_or_file}: not valid YAML: {error}") from None
    if not isinstance(settings, dict) or (parent := settings.pop("extends", "warm")) not in _BUNDLED:
        raise InputError(f"{name_or_file}: a recipe is a YAML mapping whose `extends` is warm or paper.")
    return parse(Recipe, _overlay(_bundled(parent), settings), name_or_file)


def _bundled(name: str) -> dict[str, Any]:
    settings = yaml.safe_load((files(__package__) / "recipes" / f"{name}.yaml").read_bytes())
    return Recipe.model_validate(settings).model_dump()


def _overlay(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _overlay(under.get(key), value) for key, value in over.items()}
    return over
