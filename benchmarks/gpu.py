"""Tokens a second of training and of both encoders, against transformers' BERT of the same shape.

    PYTHONPATH=. python benchmarks/gpu.py [--shape minilm|bert-base] [--passages N]

It needs only torch and transformers, and no data or hub: weights and tokens are random. Both sides run in
the precision that kbexpand picks for the device, which is the CPU where there is no GPU.
"""

import argparse
import json
import random
import time
from collections.abc import Callable, Sequence
from types import SimpleNamespace

import torch
import transformers
from torch.nn import functional as F

from kbexpand.model.batch import Batch, Passage
from kbexpand.model.device import best_device
from kbexpand.model.encoders import DescriptionEncoder, HyperlinkEncoder
from kbexpand.model.paper.network import EDModel
from kbexpand.model.precision import half_precision

SHAPES = {"minilm": (384, 6), "bert-base": (768, 12)}
VOCABULARY, ROWS, STOCK_BATCH, TRAINING_BATCH = 30_522, 20_000, 256, 128
DEVICE = best_device()


def passages(count: int, shortest: int, longest: int, slots: int) -> list[Passage]:
    lengths = [random.randint(shortest, longest) for _ in range(count)]
    spans = [(n + 1, n + 3) for n in range(slots)]
    return [Passage(random.choices(range(1, VOCABULARY), k=length), spans) for length in lengths]


def padded(group: Sequence[Passage]) -> dict[str, torch.Tensor]:
    """A slot costs what a word does, so it is one more token here."""
    rows = [torch.tensor([*passage.words, *[1] * len(passage.slots)]) for passage in group]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(DEVICE)
    return {"input_ids": ids, "attention_mask": ids > 0}


def in_groups(items: Sequence[Passage], size: int) -> list[Sequence[Passage]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def rate(run: Callable[[Sequence[Passage]], object], items: Sequence[Passage]) -> float:
    """`run` waits for its results."""
    run(items[: max(1, len(items) // 10)])
    began = time.perf_counter()
    run(items)
    return sum(map(len, items)) / (time.perf_counter() - began)


def trainer(
    network: torch.nn.Module, slots: Callable[[Sequence[Passage]], torch.Tensor], width: int
) -> Callable:
    optimiser = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)
    matrix = torch.randn(ROWS, width, device=DEVICE) / width

    def run(items: Sequence[Passage]) -> float:
        network.train()
        for group in in_groups(items, TRAINING_BATCH):
            logits = slots(group).float() @ matrix.T
            (loss := F.cross_entropy(logits, torch.randint(ROWS, (len(logits),), device=DEVICE))).backward()
            optimiser.step()
            optimiser.zero_grad()
        return loss.item()

    return run


def main(shape: str, count: int) -> None:
    random.seed(0)
    width, layers = SHAPES[shape]
    sizes = {"width": width, "layers": layers, "heads": 12, "inner_width": 4 * width, "positions": 512}
    config = SimpleNamespace(  # The fields of `ModelConfig` that the networks read, without pydantic.
        shape=SimpleNamespace(vocabulary=VOCABULARY, norm_epsilon=1e-12, **sizes),
        method=SimpleNamespace(slot_words=True, warm_rows=True, description_pooling="mean", modules=None),
    )
    theirs = {"hidden_size": width, "num_hidden_layers": layers, "intermediate_size": 4 * width}
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    bert = transformers.BertModel(transformers.BertConfig(**theirs, **no_dropout), False).to(DEVICE)
    description, hyperlink, ed = (kind(config) for kind in (DescriptionEncoder, HyperlinkEncoder, EDModel))
    for network in (description, hyperlink, ed):
        network.to(DEVICE).eval().transformer.fast = True
        for table in (module for module in network.modules() if isinstance(module, torch.nn.Embedding)):
            torch.nn.init.normal_(table.weight, std=0.02)

    def stock(group: Sequence[Passage]) -> torch.Tensor:
        with half_precision(DEVICE, True):
            return bert(**padded(group)).last_hidden_state

    @torch.no_grad()
    def stock_rows(items: Sequence[Passage]) -> list[torch.Tensor]:
        return [stock(group).mean(dim=1).cpu() for group in in_groups(sorted(items, key=len), STOCK_BATCH)]

    bert.eval()
    jobs = {
        "description encoder": (description.estimate, stock_rows, passages(count, 6, 56, 0)),
        "hyperlink encoder": (hyperlink.estimate, stock_rows, passages(count, 20, 76, 3)),
        "training": (
            trainer(ed, lambda group: ed(Batch.of(group).to(DEVICE)).mentions, width),
            trainer(bert, lambda group: stock(group)[:, -8:].flatten(0, 1), width),
            passages(max(1, count // 8), 128, 128, 8),
        ),
    }
    hardware = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "cpu"
    for name, (ours, reference, items) in jobs.items():
        rates = {"value": round(rate(ours, items)), "reference": round(rate(reference, items))}
        ratio = round(rates["value"] / rates["reference"], 2)
        print(json.dumps({"device": hardware, "shape": shape, "measure": name, **rates, "ratio": ratio}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shape", choices=SHAPES, default="minilm")
    parser.add_argument("--passages", type=int, default=50_000 if DEVICE.type == "cuda" else 200)
    options = parser.parse_args()
    main(options.shape, options.passages)
