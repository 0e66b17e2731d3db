"""Starting from a Hugging Face checkpoint. Its key names appear only here."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from kbexpand.model.config import Method, Shape
from kbexpand.model.hub import ENGLISH_BASE, Checkpoint
from kbexpand.model.sentence_modules import read_modules
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.records.errors import InputError

_LAYER = {
    "attention_out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "norm": "output.LayerNorm",
}


def load_base(name: str) -> tuple[Shape, dict[str, Tensor], Tokenizer]:
    """Return the shape, `Transformer` weights and tokenizer of a BERT or RoBERTa, on the hub or on disk."""
    import transformers  # Takes seconds, and only a new model needs it.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source, revision = Checkpoint.named(name)
    options: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(source, **options)
        if config.model_type not in ("bert", "roberta", "xlm-roberta") or config.hidden_act != "gelu":
            raise ValueError(
                f"it is a {config.model_type}, and a base must be a BERT or a RoBERTa with GELU."
            )
        if getattr(config, "position_embedding_type", "absolute") != "absolute":
            raise ValueError("its position embeddings are not absolute, as BERT's are.")
        options |= {"dtype": torch.float32, "weights_only": True, "ignore_mismatched_sizes": True}
        model, report = transformers.AutoModel.from_pretrained(source, output_loading_info=True, **options)
        # transformers fills in what it does not find with random numbers.
        absent = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
        absent = sorted(key for key in absent if not key.startswith("pooler."))
        if absent:
            raise ValueError(
                f"{len(absent)} weights of a {config.model_type} are missing from it or have another shape, "
                f"such as {absent[0]}."
            )
    with _loading(name, "its tokenizer cannot be used: "):
        theirs = transformers.AutoTokenizer.from_pretrained(
            source, revision=revision, trust_remote_code=False
        )
        tokenizer = _tokenizer(theirs, config.vocab_size)
    shape, weights = convert(model.config, model.state_dict())
    return shape, weights, tokenizer


def with_sentence_modules(name: str, shape: Shape, method: Method) -> tuple[Method, dict[str, Tensor]]:
    """Return `method` with a sentence encoder's modules, and the weights of an encoder's `dense`.

    A recipe that pools by [CLS], as the paper's does, trains its own encoder and takes none.
    """
    if method.description_pooling == "cls":
        return method.model_copy(update={"modules": None}), {}
    with _loading(name):
        modules, weights = read_modules(Checkpoint.named(name), shape.width)
    return method.model_copy(update={"modules": modules}), weights


def _tokenizer(theirs: Any, vocabulary: int) -> Tokenizer:
    if not hasattr(theirs, "backend_tokenizer"):
        raise ValueError("it has no tokenizer.json, so it cannot tell where in a text each token is.")
    ids = set(theirs.get_vocab().values())
    if ids <= set(theirs.all_special_ids):  # transformers makes such a one where the files are missing.
        raise ValueError("it has no vocabulary, since tokenizer.json and vocab.txt are missing or empty.")
    if max(ids) >= vocabulary:
        raise ValueError(f"it has {max(ids) + 1:,} tokens, and the model has embeddings for {vocabulary:,}.")
    if len(theirs.backend_tokenizer.encode("").tokens) != 2 and not theirs.backend_tokenizer.padding:
        raise ValueError("it does not put one token before a text and one after it, as BERT's does.")
    return Tokenizer(theirs.backend_tokenizer.to_str())


@contextmanager
def _loading(name: str, part: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each library that reads these files has errors of its own.
        cause = (str(error).strip() or repr(error)).splitlines()[0]
        revision = Checkpoint.named(name).revision
        if revision and isinstance(error, OSError):
            cause += f" Check that it has the revision {revision}."
        raise InputError(
            f"cannot load the model {name!r}: {part}{cause} "
            f"Give a folder made by `kbexpand train`, or a hub name such as {ENGLISH_BASE}."
        ) from None


def convert(config: Any, theirs: dict[str, Tensor]) -> tuple[Shape, dict[str, Tensor]]:
    """Return a BERT-like state as a `Transformer`'s. Slots start out like words, with a [MASK] of zeros."""
    unused_positions = 0 if config.model_type == "bert" else config.pad_token_id + 1
    ours = {
        "words.weight": theirs["embeddings.word_embeddings.weight"],
        "slots.mask": torch.zeros(config.hidden_size),
    }
    for part in ("", "slots."):
        ours[f"{part}positions.weight"] = theirs["embeddings.position_embeddings.weight"][unused_positions:]
        ours[f"{part}token_type"] = theirs["embeddings.token_type_embeddings.weight"][0]
        ours[f"{part}norm.weight"] = theirs["embeddings.LayerNorm.weight"]
        ours[f"{part}norm.bias"] = theirs["embeddings.LayerNorm.bias"]
    for index in range(config.num_hidden_layers):
        layer = f"encoder.layer.{index}"
        for kind in ("weight", "bias"):
            attention = [
                theirs[f"{layer}.attention.self.{part}.{kind}"] for part in ("query", "key", "value")
            ]
            ours[f"layers.{index}.query_key_value.{kind}"] = torch.cat(attention)
            for our_name, their_name in _LAYER.items():
                ours[f"layers.{index}.{our_name}.{kind}"] = theirs[f"{layer}.{their_name}.{kind}"]
    shape = Shape(
        vocabulary=config.vocab_size,
        width=config.hidden_size,
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        inner_width=config.intermediate_size,
        positions=len(ours["positions.weight"]),
        norm_epsilon=config.layer_norm_eps,
    )
    return shape, ours
