"""Pack two tiny models as `train` and `finetune` stored them in format 4, with what their parts computed.

    python tests/formats/trained_sample.py tests/formats/model-4.tar.xz

It runs at commit 0a760b8, the last to write that format. The trained weights are random numbers.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import torch
from store_sample import save_tiny_model

from kbexpand import KnowledgeBase
from kbexpand.linking.features.table import FEATURES
from kbexpand.model.adapter import EDAdapter
from kbexpand.model.storage import load_model, save_model

ENTITIES = [
    {"id": f"{name} {about}", "name": name, "description": about}
    for name in ("Orion", "Vega")
    for about in ("ship", "star", "band")
]
DOCUMENT = {
    "text": "We saw Orion sail past Vega.",
    "mentions": [{"start": 7, "end": 12}, {"start": 23, "end": 27}],
}


def main(archive):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive, "w:xz") as tar:
        save_tiny_model(folder := Path(scratch))
        expected = {"entities": ENTITIES, "document": DOCUMENT}
        for name in ("adapted", "finetuned"):
            model = load_model(folder / "model")
            model.own_adapter = EDAdapter(model.config.shape.width)
            for weight in (model.own_adapter.head.weight, model.own_adapter.description.down.weight):
                torch.nn.init.normal_(weight)
            if name == "finetuned":
                model.ed.head.weight = torch.nn.Parameter(torch.randn_like(model.ed.head.weight))
            model.mark_trained(only_adapted=name == "adapted")
            (folder / name).mkdir()
            save_model(model, folder / name)
            tar.add(folder / name, name)
            table = torch.rand(3, len(FEATURES))
            expected["table"] = table[:, model.scorer.columns].tolist()
            expected["scored"] = (
                model.scorer(table[None], torch.ones(1, 3, dtype=bool)).softmax(1)[0].tolist()
            )
            model.config.method.scorer = False  # So the scores below are those of the ED model alone.
            (folder / f"{name}-alone").mkdir()
            save_model(model, folder / f"{name}-alone")
            kb = KnowledgeBase.create(folder / f"{name}-kb", folder / f"{name}-alone")
            kb.register(ENTITIES)
            (linked,) = kb.link([DOCUMENT], top_k=9, always_link=True)
            expected[name] = [{link.id: link.score for link in m.alternatives} for m in linked.mentions]
        (folder / "expected.json").write_text(json.dumps(expected))
        tar.add(folder / "expected.json", "expected.json")


if __name__ == "__main__":
    main(sys.argv[1])
