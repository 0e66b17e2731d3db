"""A sentence encoder's pooling, prompts and dense layers, from the files that sentence-transformers saves."""

import json
import re
from pathlib import PurePosixPath
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from kbexpand.model.config import Dense, SentenceModules
from kbexpand.model.hub import Checkpoint

_OLDER_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
_E5 = re.compile(r"(?i)(?:^|/)(?:multilingual-)?e5-(?:small|base|large)[^/]*/?$")
_E5_PROMPTS = {"query": "query: ", "passage": "passage: "}
"""These models were trained with them, but state them only in their cards."""


def read_modules(checkpoint: Checkpoint, width: int) -> tuple[SentenceModules | None, dict[str, Tensor]]:
    """The settings, unless they are a plain mean, and the dense layers' weights. Raises ValueError."""
    listed = _json(checkpoint, "modules.json") or []
    kinds = [module["type"].rpartition(".")[2] for module in listed]
    if kinds and not re.fullmatch("Transformer Pooling( Dense)*( Normalize)?", " ".join(kinds)):
        raise ValueError(f"its modules are {', '.join(kinds)}, and only dense layers may follow the pooling.")
    folders = [
        PurePosixPath(m["path"])
        for m, kind in zip(listed, kinds, strict=True)
        if kind in ("Pooling", "Dense")
    ]
    pooling, *layers = [_required(checkpoint, folder / "config.json") for folder in folders] or [{}]
    modules = SentenceModules(
        pooling=_mode(pooling),
        lower_case=bool((_json(checkpoint, "sentence_bert_config.json") or {}).get("do_lower_case")),
        dense=[_dense(layer) for layer in layers],
        **_prompts(checkpoint),
    )
    if (modules.prompt or modules.query_prompt) and not pooling.get("include_prompt", True):
        raise ValueError("it leaves its prompt out of the pooling, which is not supported.")
    if modules.dense and modules.dense[-1].outputs > width:
        raise ValueError(
            f"its dense layer widens {width} numbers to {modules.dense[-1].outputs}, and a row holds {width}."
        )
    weights = {
        f"{2 * index}.{kind}": tensor
        for index, folder in enumerate(folders[1:])
        for kind, tensor in _weights(checkpoint, folder, modules.dense[index]).items()
    }
    return None if modules == SentenceModules() else modules, weights


def _json(checkpoint: Checkpoint, name: str) -> Any:
    return json.loads(path.read_bytes()) if (path := checkpoint.file(name)) else None


def _required(checkpoint: Checkpoint, name: PurePosixPath) -> Any:
    content = _json(checkpoint, str(name))
    if content is None:
        raise ValueError(f"it lacks {name}, which its modules.json names.")
    return content


def _mode(pooling: dict[str, Any]) -> Any:
    flags = [
        key.removeprefix("pooling_mode_")
        for key, on in pooling.items()
        if key.startswith("pooling_mode_") and on
    ]
    modes = pooling.get("pooling_mode") or [_OLDER_MODES.get(flag, flag) for flag in flags] or "mean"
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in _OLDER_MODES.values():
        raise ValueError(f"it pools by {mode}, and a base must pool by one of cls, mean and max.")
    return mode


def _prompts(checkpoint: Checkpoint) -> dict[str, str]:
    """Each kind of text takes the prompt of its name, or else the default one."""
    settings = _json(checkpoint, "config_sentence_transformers.json") or {}
    prompts = {name: prompt for name, prompt in (settings.get("prompts") or {}).items() if prompt}
    prompts = prompts or (_E5_PROMPTS if _E5.search(checkpoint.name) else {})
    default = prompts.get(settings.get("default_prompt_name") or "", "")
    document = next((prompts[name] for name in ("document", "passage", "corpus") if name in prompts), default)
    return {"prompt": document, "query_prompt": prompts.get("query", default)}


def _dense(layer: dict[str, Any]) -> Dense:
    activation = layer.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ("Identity", "Tanh", "ReLU", "GELU"):
        raise ValueError(f"a dense layer has the activation {activation}, which is not supported.")
    if layer.get("use_residual"):
        raise ValueError("a dense layer has a residual connection, which is not supported.")
    return Dense(inputs=layer["in_features"], outputs=layer["out_features"], activation=activation)


def _weights(checkpoint: Checkpoint, folder: PurePosixPath, layer: Dense) -> dict[str, Tensor]:
    path = checkpoint.file(str(folder / "model.safetensors"))
    if path:
        saved = load_file(path)
    elif path := checkpoint.file(str(folder / "pytorch_model.bin")):
        saved = torch.load(path, "cpu", weights_only=True)
    else:
        raise ValueError(f"it lacks the weights of {folder}.")
    bias = saved.get("linear.bias", torch.zeros(layer.outputs))
    return {"weight": saved["linear.weight"].float(), "bias": bias.float()}
