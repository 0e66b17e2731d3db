"""The fit itself. A mention's features depend on the scorer's guesses at the others, so it goes in rounds."""

import logging
from collections.abc import Mapping, Sequence

import torch

from defaults.scorer.lessons import SUBJECTS
from defaults.scorer.study import Sheet, examples
from kbexpand.linking.features.cosines import KINDS
from kbexpand.linking.features.fit import FIT_FEATURES
from kbexpand.model.features import COLUMN, FEATURES
from kbexpand.model.scorer import Scorer
from kbexpand.training.scorer_fit import Example, fit_scorer

log = logging.getLogger(__name__)

UNUSED = ("static", "own_alias", "other_words", "mention_description", "sentences")
"""Features that only the scorers of earlier formats read."""
READ = [name for name in FEATURES if name not in UNUSED]
GUESSING_STEPS, STEPS, MEMBERS = 400, 2000, 4
_DROPPED, _SHIFT, _NOISE = 0.08, 0.04, 0.01
_BLIND = 0.06
"""The share of examples that lose every cosine of their context, as on a base that cannot read the text."""
_UNFITTED = 0.2
"""The share that lose the adapter's features, as on a base for which none is shipped."""
_OF_ADAPTER = [COLUMN[name] for name in FIT_FEATURES]
_COSINES = [COLUMN[name] for names in KINDS.values() for name in names]
_OF_CONTEXT = [column for column in _COSINES if FEATURES[column] not in KINDS["meaning"]]
_TELLTALE = [
    COLUMN[name] for name in ("names", "surface_parts", "context_words", "surface_words", "name_words")
]


def spoil(table: torch.Tensor) -> torch.Tensor:
    """Other fields and bases shift the cosines, and differ in what would only tell one set from another."""
    mentions, held = len(table), table[..., _COSINES]
    moved = held + _SHIFT * torch.randn(mentions, 1, 1) + _NOISE * torch.randn_like(held)
    table[..., _COSINES] = moved * (held != 0)
    table[..., _OF_CONTEXT] *= (draws := torch.rand(mentions, 1, 1)) > _BLIND
    table[..., _OF_ADAPTER] *= draws > _UNFITTED
    table[..., _TELLTALE] *= 1 + 0.25 * torch.randn(mentions, 1, len(_TELLTALE))
    return table * (torch.rand(mentions, 1, table.shape[2]) > _DROPPED)


def weighted(by_subject: Mapping[str, Sequence[Example]]) -> list[Example]:
    """So that each subject has its share."""
    found = []
    for name, own in by_subject.items():
        weights = [example.weight * (1 if example.right.any() else SUBJECTS[name].none) for example in own]
        scale = SUBJECTS[name].share / sum(weights)
        found += [
            example._replace(weight=weight * scale) for example, weight in zip(own, weights, strict=True)
        ]
    return found


def settled(sheets: Mapping[str, list[Sheet]]) -> dict[str, list[tuple[str, Example]]]:
    """Each subject's examples, after two rounds of quick fits to make the guesses."""
    found = {name: list(examples(own, None)) for name, own in sheets.items()}
    for round_ in range(2):
        scorer = fit(
            {name: [example for _, example in own] for name, own in found.items()}, 1, GUESSING_STEPS
        )
        found = {name: list(examples(own, scorer)) for name, own in sheets.items()}
        log.info("Round %d of guesses is done", round_ + 1)
    return found


def fit(
    by_subject: Mapping[str, Sequence[Example]], members: int, steps: int, features: Sequence[str] = READ
) -> Scorer:
    return fit_scorer(weighted(by_subject), features, members, steps, spoil)
