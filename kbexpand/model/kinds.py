"""The two kinds of model, and starting one from a pretrained base."""

import torch

from kbexpand.model.adapter.model import AdapterModel
from kbexpand.model.base import Model
from kbexpand.model.config import Kind, Method, ModelConfig
from kbexpand.model.paper.model import PaperModel
from kbexpand.model.pretrained import load_base, with_sentence_modules
from kbexpand.records.errors import InputError

KINDS: dict[Kind, type[Model]] = {"adapter": AdapterModel, "paper": PaperModel}


def untrained_model(base: str, method: Method | None = None) -> Model:
    """Return a model on a pretrained base. On a sentence encoder, the default method already links."""
    shape, weights, tokenizer = load_base(base)
    method, dense = with_sentence_modules(base, shape, method or Method())
    sentences = 1 + method.sentences * (method.sentence_tokens + 1)
    longest = max(method.window_tokens, method.description_tokens, sentences)
    if longest > shape.positions:
        raise InputError(
            f"the recipe reads {longest} tokens at once, and {base} at most {shape.positions}. "
            "Lower window_tokens, description_tokens, or sentences and sentence_tokens."
        )
    config = ModelConfig(base=base, shape=shape, method=method)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # The same base always gives the same files.
        model = KINDS[method.kind](config, tokenizer)
        model.start_from(weights, dense)
    return model.eval()


def model_to_train(base: str, method: Method) -> Model:
    """Return the model that `train` starts from. A base with no shipped adapter is trained whole."""
    model = untrained_model(base, method)
    if model.adapter is None and method.kind == "adapter":
        return untrained_model(base, method.model_copy(update={"adapter": False}))
    return model


def as_default(untrained: Model) -> Model:
    """Return the default model on the base of an untrained one, with no need of the hub."""
    method = untrained.config.method.model_copy(update={"adapter": True, "warm_rows": True, "scorer": True})
    default = AdapterModel(untrained.config.model_copy(update={"method": method}), untrained.tokenizer)
    default.load_state_dict(untrained.state_dict(), strict=False, assign=True)
    return default.eval()
