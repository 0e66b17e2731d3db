"""The loss by which the label model is fitted."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from kbexpand.model.labels import MEMBERS, NEVER, LabelModel, LabelNetwork
from kbexpand.records.core import Record
from kbexpand.training.objective import Objective
from kbexpand.training.recipe import Recipe, Stage
from recipes.labels.episodes import Episode, SpanEpisode

_SHARPNESS = 2
"""Of the smooth step that stands for the threshold."""


class Settings(Record):
    """What labels.yaml says."""

    steps: int = Field(ge=1)
    learning_rate: float = Field(gt=0)
    weight_decay: float = Field(ge=0)
    episodes: int = Field(ge=1)
    """Those that are simulated of each set."""
    batch: int = Field(ge=1)
    """The episodes of catalogues in one step of one member."""
    f1_weight: float = Field(ge=0)
    """Of a smooth F1 at the scorer's threshold, beside the log loss."""
    harm_weight: float = Field(ge=0)
    """What it costs besides, where an episode's labels lower that F1."""
    namesakes_weight: float = Field(ge=0)
    stay_weights: dict[str, float]
    """What a right link weighs if only its namesake was taught, in each kind of catalogue."""


class Episodes(NamedTuple):
    """Those that one member learns from."""

    catalogues: Sequence[Episode]
    namesakes: Sequence[Episode]
    spans: Sequence[SpanEpisode]


class Draw(NamedTuple):
    member: int
    episodes: Episodes


class LabelObjective(Objective[Draw]):
    """Each member learns by itself, from the episodes that it is given."""

    part: LabelModel

    def __init__(
        self,
        model: LabelModel,
        recipe: Recipe,
        settings: Settings,
        given: Mapping[int, Episodes],
        threshold: float,
    ) -> None:
        stage = Stage(epochs=settings.steps, share=1, batch=MEMBERS, learning_rate=settings.learning_rate)
        super().__init__(model, stage, recipe, np.ones(MEMBERS))
        self._settings = settings
        self._given = given
        self._threshold = torch.tensor(threshold).logit().item()

    def example(self, index: int, random: np.random.Generator) -> Draw:
        sizes = self._settings.batch, 3, 3
        drawn = (
            [episodes[number] for number in random.integers(len(episodes), size=size)]
            for episodes, size in zip(self._given[index], sizes, strict=True)
        )
        return Draw(index, Episodes(*drawn))

    def forward(self, examples: Sequence[Draw]) -> Tensor:
        return torch.stack([self._loss(self.part.member(number), drawn) for number, drawn in examples]).sum()

    def _loss(self, network: LabelNetwork, drawn: Episodes) -> Tensor:
        catalogues = torch.stack(
            [self._of_links(each, *with_given_mentions(network, each)) for each in drawn.catalogues]
        )
        namesakes = torch.stack(
            [_log_loss(each, with_given_mentions(network, each).taught) for each in drawn.namesakes]
        )
        found = torch.stack([self._of_links(each.links, *in_raw_text(network, each)) for each in drawn.spans])
        spans = torch.stack([_of_spans(network, each) + _of_nicknames(network, each) for each in drawn.spans])
        return catalogues.mean() + self._settings.namesakes_weight * namesakes.mean() + (found + spans).mean()

    def _of_links(self, episode: Episode, untaught: Tensor, taught: Tensor) -> Tensor:
        settings = self._settings
        gain = self._f1(episode, taught) - self._f1(episode, untaught)
        return _log_loss(episode, taught) - settings.f1_weight * gain + settings.harm_weight * F.relu(-gain)

    def _f1(self, episode: Episode, log_odds: Tensor) -> Tensor:
        """Return the F1 of an episode's links, made smooth."""
        links = torch.sigmoid(_SHARPNESS * (_shares(log_odds).logit(1e-6) - self._threshold))
        links = links * torch.from_numpy(episode.weights).float()[:, None]
        hits = (links * torch.from_numpy(episode.right)).sum()
        return 2 * hits / (links.sum() + episode.has_answer @ episode.weights + 1)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Only matrices decay."""
        rate = self.stage.learning_rate
        return [
            {"params": [x for x in self.part.parameters() if (x.ndim == 2) == is_matrix], "lr": rate}
            | {"weight_decay": is_matrix * self._settings.weight_decay}
            for is_matrix in (True, False)
        ]


class LogOdds(NamedTuple):
    """[mentions, candidates], without an episode's labels and with them."""

    untaught: Tensor
    taught: Tensor


def with_given_mentions(network: LabelNetwork, episode: Episode) -> LogOdds:
    """Return the log odds of the links of given mentions."""
    untaught = torch.from_numpy(episode.evidence.log_odds)
    return LogOdds(untaught, untaught + network(episode.evidence))


def in_raw_text(network: LabelNetwork, episode: SpanEpisode) -> LogOdds:
    """Return the log odds of the links of spans that may be no mentions. Only their doubt is learned here."""
    with torch.no_grad():
        untaught, taught = with_given_mentions(network, episode.links)
    presences = torch.from_numpy(episode.linkable.log_odds)
    shifts, recurs = network.of_presence(episode.linkable).T
    taught_presences = torch.logaddexp(presences + shifts, recurs)
    return LogOdds(_doubted(untaught, presences), _doubted(taught, taught_presences))


def _shares(log_odds: Tensor) -> Tensor:
    return F.pad(log_odds, (0, 1)).softmax(dim=1)[:, :-1]


def _doubted(log_odds: Tensor, presences: Tensor) -> Tensor:
    """Return the log odds once each probability is multiplied by that of the span's being a mention."""
    against_none = F.pad(log_odds, (0, 1)).logsumexp(dim=1)
    return log_odds - F.softplus(against_none - presences)[:, None]


def _log_loss(episode: Episode, log_odds: Tensor) -> Tensor:
    weights = torch.from_numpy(episode.weights).float()
    right = torch.from_numpy(episode.right)
    is_wanted = torch.cat([right, ~right.any(dim=1, keepdim=True)], dim=1)
    log_shares = F.pad(log_odds, (0, 1)).log_softmax(dim=1)
    return -log_shares.masked_fill(~is_wanted, -1e4).logsumexp(dim=1) @ weights / (weights.sum() + 1)


def _of_spans(network: LabelNetwork, episode: SpanEpisode) -> Tensor:
    """Return the log loss of whether each span is a mention, of whatever entity."""
    log_odds = torch.from_numpy(episode.evidence.log_odds).float() + network.of_spans(episode.evidence)
    return F.binary_cross_entropy_with_logits(log_odds, torch.from_numpy(episode.is_mention).float())


def _of_nicknames(network: LabelNetwork, episode: SpanEpisode) -> Tensor:
    """Return the log loss of whether a labelled surface that is no name is a mention where it recurs."""
    _, recurs = network.of_presence(episode.linkable).T
    is_mention = torch.from_numpy(episode.links.has_answer).float()
    losses = F.binary_cross_entropy_with_logits(recurs, is_mention, reduction="none")
    is_nickname = recurs > NEVER
    return losses[is_nickname].sum() / (is_nickname.sum() + 1)
