"""Reading the models that earlier releases stored, as if this release had stored them."""

from typing import Any

from torch import Tensor

from kbexpand.migrations.scorers import FEATURES_OF_FORMAT_1, migrated, was_trained
from kbexpand.migrations.span_models import upgrade_span_models


def upgrade(manifest: dict[str, Any], state: dict[str, Tensor]) -> None:
    """Change a manifest and its weights, in memory, to those of the present format."""
    if manifest["format_version"] < 2:
        _from_format_1(manifest)
    if manifest["format_version"] < 4:
        _from_format_3(manifest, state)
    if manifest["format_version"] < 5:
        _from_format_4(manifest, state)
    if manifest["format_version"] < 6:
        _from_format_5(manifest)
        upgrade_span_models(state)
        _migrate_scorer(manifest, state)


def _from_format_1(manifest: dict[str, Any]) -> None:
    """Format 1 had no settings for these, and ran the paper's method so."""
    method = manifest["config"]["method"]
    if not method["scorer"]:
        method.update(ensemble="mean", confident=1.0)


def _from_format_3(manifest: dict[str, Any], state: dict[str, Tensor]) -> None:
    """These did not say whether their user had trained the scorer."""
    manifest.setdefault("features", manifest.get("signals") or FEATURES_OF_FORMAT_1.split())
    manifest.setdefault("own_scorer", manifest["config"]["trained"] and was_trained(state["scorer.none"]))


def _from_format_4(manifest: dict[str, Any], state: dict[str, Tensor]) -> None:
    """Every model had the paper's transformer. Where that never learned, it is a copy of the base."""
    config = manifest["config"]
    method = config["method"]
    only_adapted = config.pop("only_adapted", False)
    has_learned = (config["trained"] and not only_adapted) or len(state["rows"]) > 0
    method["adapter"] = method.get("adapter", True) and method["warm_rows"] and not has_learned
    for name in list(state):
        if name.startswith("own_adapter."):
            state[name.replace("own_adapter.", "trained_adapter.")] = state.pop(name)
        elif name.startswith("ed.") and method["adapter"]:
            del state[name]


def _from_format_5(manifest: dict[str, Any]) -> None:
    """Its method had a number of candidates, which nothing read."""
    manifest["config"]["method"].pop("candidates", None)


def _migrate_scorer(manifest: dict[str, Any], state: dict[str, Tensor]) -> None:
    if manifest["own_scorer"]:
        names = [name for name in state if name.startswith("scorer.")]
        earlier = {name.removeprefix("scorer."): state.pop(name) for name in names}
        weights, manifest["features"] = migrated(earlier, manifest["features"])
        state.update({f"scorer.{name}": weight for name, weight in weights.items()})
