"""Pack a tiny corpus, model and knowledge base, as the installed release stores them.

    python tests/formats/store_sample.py tests/formats/N.tar.xz

Run it once for each format, at a commit that writes it. The model is a few thousand random numbers.
"""

import string
import sys
import tarfile
import tempfile
from pathlib import Path

import torch
import transformers
from pydantic_core import to_json

from kbexpand import KnowledgeBase
from kbexpand.model.kinds import untrained_model
from kbexpand.model.storage import save_model
from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.ingest import ingest_records


def save_tiny_model(folder):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    tokens += [f"##{letter}" for letter in string.ascii_lowercase]
    transformers.BertTokenizer(vocab={token: n for n, token in enumerate(tokens)}).save_pretrained(
        folder / "base"
    )
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(tokens), max_position_embeddings=128, **shape)
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder / "base")
    model = untrained_model(str(folder / "base"))
    model.config.base, model.config.trained = "base", True
    torch.nn.init.zeros_(model.scorer.differences.weights)
    del model.scorer.members[1:]  # It keeps the sample small.
    del model.scorer.mentions.members[1:]
    (folder / "model").mkdir()
    save_model(model, folder / "model")


def main(archive):
    with tempfile.TemporaryDirectory() as name:
        save_tiny_model(folder := Path(name))
        entities = [{"id": f"e{n}", "name": f"Item {n}", "attributes": {"n": n}} for n in range(260)]
        page = {"text": "See Item 1.", "mentions": [{"start": 4, "end": 10, "entity": "e1"}]}
        (folder / "e.jsonl").write_bytes(b"\n".join(map(to_json, entities)))
        (folder / "d.jsonl").write_bytes(to_json(page))
        ingest_records([folder / "e.jsonl"], [folder / "d.jsonl"], folder / "corpus")
        expand(folder / "corpus", folder / "kb", str(folder / "model"))
        kb = KnowledgeBase(folder / "kb")
        kb.register([{"id": "new", "name": "Newcomer", "description": "Registered online."}])
        kb.delete("e0")
        kb.register([{"id": "place", "name": "茅ヶ崎", "location": {"lat": 35.3, "lon": 139.4}}])
        kb.merge("e259", "e258")
        with tarfile.open(archive, "w:xz") as tar:
            for part in ("corpus", "model", "kb"):
                tar.add(folder / part, part)


if __name__ == "__main__":
    main(sys.argv[1])
