"""The scorers that users trained up to format 5, which read many features that are no longer computed.

Such a scorer keeps all its weights. Each of its features is estimated from today's, by the linear map in
`earlier-features.safetensors`, and its verdict is averaged with that of this release's default.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from kbexpand.model.scorer.network import Groups, Scorer, Verdict

EARLIER_FEATURES = Path(__file__).with_name("earlier-features.safetensors")
FEATURES_OF_FORMAT_1 = """
    surface_links prior exact_prior links popularity prior_unknown same_name same_key known_name
    surface_in_name name_in_surface ends_name acronym spelling qualified rest_in_text name_in_text
    long_form elsewhere coherence mention mention_description mention_hyperlink window topic
    topic_hyperlink static described sentences capitalised surface_words rivals given"""
"""Its manifest does not list them."""
_UNTRAINED_NONE = torch.tensor(6.7)
_PREFIX = "earlier."
_LARGEST_LOGIT = 80
"""Its exponential still fits a float."""


def was_trained(none: Tensor) -> bool:
    """Any training moved the logit of "none" from where formats 2 and 3 started it."""
    return not none.equal(_UNTRAINED_NONE)


def migrated(state: Mapping[str, Tensor], features: Sequence[str]) -> tuple[dict[str, Tensor], list[str]]:
    """Return the weights and the features of the `MigratedScorer` that holds an earlier scorer."""
    default = Scorer.default()
    with safe_open(EARLIER_FEATURES, "pt") as file:
        rows = list(map(file.metadata()["earlier"].split().index, features))
        present = file.metadata()["present"].split()
        # A feature that is newer than the map reads a last column of zeros.
        columns = [present.index(name) if name in present else -1 for name in default.features]
        estimate = {
            "estimate.weight": F.pad(file.get_tensor("weight"), (0, 1))[rows][:, columns],
            "estimate.bias": file.get_tensor("bias")[rows],
        }
    if "place_weights" in state:
        estimate["place"] = torch.tensor([float(name == "place") for name in features])
    knows_places = {"knows_places": torch.tensor(float("place" in features))}
    earlier = {_PREFIX + name: weight for name, weight in {**state, **estimate, **knows_places}.items()}
    return default.state_dict() | earlier, list(default.features)


def restored_scorer(state: Mapping[str, Tensor], features: Sequence[str]) -> Scorer:
    """Return the scorer that has these weights, be it a migrated one or not."""
    is_migrated = any(name.startswith(_PREFIX) for name in state)
    return (MigratedScorer if is_migrated else Scorer).restored(state, features)


class MigratedScorer(Scorer):
    """The mean of a present scorer and of an earlier one."""

    earlier: "_Earlier"

    @classmethod
    def restored(cls, state: Mapping[str, Tensor], features: Sequence[str]) -> Self:
        """Return the scorer that has this `state_dict`, and reads these features."""
        scorer = super().restored({n: x for n, x in state.items() if not n.startswith(_PREFIX)}, features)
        scorer.earlier = _Earlier(
            {n.removeprefix(_PREFIX): x for n, x in state.items() if n.startswith(_PREFIX)}
        )
        return scorer

    def forward(self, table: Tensor, groups: Groups) -> Verdict:
        """One that never knew of places has no say on a mention that may be one of a gazetteer's."""
        present = super().forward(table, groups)
        earlier = self.earlier(table, groups)
        has_places = groups.sum(table[:, self.features.index("place")]) > 0
        say = torch.where(has_places, self.earlier.get_buffer("knows_places"), 1) / 2
        return Verdict(
            torch.lerp(present.shares, earlier.shares, say[groups.mention]),
            torch.lerp(present.right, earlier.right, say[groups.mention]),
            torch.lerp(present.none, earlier.none, say),
        )


class _Earlier(nn.Module):
    """A weighted sum of the features plus small networks, in a softmax with "none". It learns no more."""

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, weight in state.items():
            module: nn.Module = self
            *path, leaf = name.split(".")
            for step in path:
                if not hasattr(module, step):
                    module.add_module(step, nn.Module())
                module = module.get_submodule(step)
            module.register_buffer(leaf, weight.float())

    def forward(self, table: Tensor, groups: Groups) -> Verdict:
        weight = self.get_buffer
        features = self._layer("estimate", table)
        standard = (features - weight("means")) / weight("scales")
        inputs = torch.cat([standard, standard - groups.best(standard)], dim=1)
        logits = features @ weight("weights") - weight("none")
        if hasattr(self, "members"):
            members = [name for name, _ in self.get_submodule("members").named_children()]
            logits += sum(self._member(f"members.{name}", inputs, groups) for name in members) / len(members)
        else:
            logits += torch.tanh(self._layer("hidden", inputs)) @ weight("correction.weight")[0]
        if hasattr(self, "place_weights"):  # Format 3 had a plain sum for places.
            logits = torch.where(features @ weight("place") > 0.5, features @ weight("place_weights"), logits)
        shares = groups.softmax(logits)
        odds = groups.sum(logits.clamp(max=_LARGEST_LOGIT).exp())
        return Verdict(shares, shares * (odds / (1 + odds))[groups.mention], 1 / (1 + odds))

    def _member(self, name: str, inputs: Tensor, groups: Groups) -> Tensor:
        states = F.gelu(self._layer(f"{name}.second", F.gelu(self._layer(f"{name}.first", inputs))))
        pooled = F.linear(groups.best(states), self.get_buffer(f"{name}.pooled.weight"))
        return self._layer(f"{name}.out", states + F.gelu(self._layer(f"{name}.own", states) + pooled))[:, 0]

    def _layer(self, name: str, inputs: Tensor) -> Tensor:
        return F.linear(inputs, self.get_buffer(f"{name}.weight"), self.get_buffer(f"{name}.bias"))
