"""Pack two tiny models as format 5 stored a span model and place heads, with the mentions that they found.

    python tests/formats/span_sample.py tests/formats/spans-5.tar.xz

It runs at commit 1f16e04. The trained weights are a few random numbers over and over, which packs well.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import torch
from store_sample import save_tiny_model

from kbexpand import KnowledgeBase
from kbexpand.model.spans.network import SpanModel
from kbexpand.model.storage import load_model, save_model

TEXT = "We left Orion for the port of Vega, and saw the port again at dawn.\n奈良駅から駅まで歩いた。"
GIVEN = [{"start": start, "end": end} for start, end in [(8, 13), (22, 26), (30, 34), (48, 52), (68, 71)]]
DOCUMENTS = [{"text": TEXT}, {"text": TEXT, "mentions": GIVEN}]


def scramble(part, scale):
    for weight in part.parameters():
        numbers = scale * torch.randn(101)
        weight.data = numbers.repeat(weight.numel() // 101 + 1)[: weight.numel()].view_as(weight).clone()


def main(archive):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive, "w:xz") as tar:
        folder = Path(scratch)
        save_tiny_model(folder)
        model = load_model(folder / "model")
        expected = {"documents": DOCUMENTS}
        torch.manual_seed(1)
        model.keep_spans(SpanModel(model.config.shape.width).eval())
        scramble(model.spans, 0.2)
        for name in ("spans", "places"):
            if name == "places":
                model.add_place_heads()
                scramble(model.places, 0.1)  # Larger weights make spans tie, and rounding then chooses.
            (folder / name).mkdir()
            save_model(model, folder / name)
            tar.add(folder / name, name)
            linked = KnowledgeBase.create(folder / f"{name}-kb", folder / name).link(DOCUMENTS)
            expected[name] = [
                [mention.model_dump(exclude_none=True) for mention in d.mentions] for d in linked
            ]
        (folder / "expected.json").write_text(json.dumps(expected))
        tar.add(folder / "expected.json", "expected.json")


if __name__ == "__main__":
    main(sys.argv[1])
