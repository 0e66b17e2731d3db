"""A model as a folder of safetensors and JSON. Loading one runs no code."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from kbexpand.migrations.models import upgrade
from kbexpand.migrations.place_heads import PlaceHeads
from kbexpand.migrations.scorers import restored_scorer
from kbexpand.model.adapter.network import EDAdapter
from kbexpand.model.base import Model
from kbexpand.model.config import ModelConfig
from kbexpand.model.kinds import KINDS
from kbexpand.model.manifest import MODEL, digest, weight_key
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.records.errors import Damaged

# What makes a row. The ED transformer and the scorer can change without invalidating stored rows.
_ROW_WEIGHTS = ("description.", "hyperlink.", "rows", "row_keys")
_ROW_SETTINGS = {
    "shape": True,
    "method": {
        "warm_rows",
        "slot_words",
        "description_pooling",
        "modules",
        "description_tokens",
        "sentences",
        "sentence_tokens",
    },
}


def save_model(model: Model, folder: Path) -> None:
    """Write a model into an existing folder.

    Tensors are filed by a hash of their content, so the parts that the transformers share are
    stored once and loaded once.
    """
    tensors = {}
    weights = {}
    for name, tensor in model.state_dict().items():
        tensor = tensor.detach().cpu().contiguous()
        weights[name] = key = weight_key(tensor.numpy())
        if key not in tensors:
            tensors[key] = tensor.clone()
    save_file(tensors, folder / "model.safetensors")
    (folder / "tokenizer.json").write_text(model.tokenizer.definition, encoding="utf-8")

    def identify(settings: object, names: tuple[str, ...]) -> str:
        chosen = {name: key for name, key in weights.items() if name.startswith(names)}
        tokenizer = model.tokenizer.definition.encode()
        return digest(json.dumps([settings, chosen], sort_keys=True).encode(), tokenizer)

    config = model.config.model_dump()
    fingerprint = identify(model.config.model_dump(include=_ROW_SETTINGS), _ROW_WEIGHTS)  # type: ignore[arg-type]
    MODEL.write(
        folder,
        id=identify(config, ("",)),
        fingerprint=fingerprint,
        config=config,
        features=model.scorer.features,
        own_scorer=not model.scorer.is_default(),
        weights=weights,
    )


def load_model(folder: Path) -> Model:
    """Return the model in this folder, whichever release stored it."""
    manifest, state, tokenizer = _read(folder)
    upgrade(manifest, state)
    config = ModelConfig.model_validate(manifest["config"])
    model = KINDS[config.method.kind](config, tokenizer)
    adapter = _under("trained_adapter.", state)
    if adapter:
        model.trained_adapter = EDAdapter.restored(adapter)
    if config.own_spans:
        model.own_spans = SpanModel.restored(_under("own_spans.", state))
    if config.place_layers:
        with torch.device("meta"):
            model.earlier_places = PlaceHeads(config.shape, config.place_layers, tokenizer)
    scorer = _under("scorer.", state)
    if manifest["own_scorer"]:  # A scorer that its user never trained gives way to this release's default.
        model.scorer = restored_scorer(scorer, manifest["features"])
    state = {name: weight for name, weight in state.items() if not name.startswith("scorer.")}
    model.rows = torch.empty_like(state["rows"])
    model.row_keys = torch.empty_like(state["row_keys"])
    model.load_state_dict(state | model.scorer.state_dict(prefix="scorer."), assign=True)
    return model.eval()


def _under(prefix: str, state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): weight for name, weight in state.items() if name.startswith(prefix)}


def _read(folder: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor], Tokenizer]:
    manifest = MODEL.read(folder)
    if not str(manifest.get("id", "")).isalnum():  # It names a folder in a knowledge base.
        raise Damaged(f"the id in {folder / MODEL.manifest} is not a model's. Copy the model again.")
    try:
        tensors = load_file(folder / "model.safetensors")
        tokenizer = Tokenizer((folder / "tokenizer.json").read_text(encoding="utf-8"))
        state = {name: tensors[key] for name, key in manifest["weights"].items()}
    except (OSError, KeyError, SafetensorError) as error:
        raise Damaged(f"the model in {folder} is incomplete or damaged ({error}). Copy it again.") from None
    return manifest, state, tokenizer
