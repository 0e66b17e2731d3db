"""The memory of the `paper` recipe at its own size, on a generated corpus and with a narrow transformer.

    PYTHONPATH=benchmarks python benchmarks/paper_size.py WORK [--entities N] [--documents FEW MANY]

It prepares the corpus with FEW documents, and then trains on it with MANY, for some steps of every stage.
It prints the driver's peak memory while each is prepared, and the peak of all the run's processes together.
B′ has a row for every entity. WORK needs about 8 GB for a million, and is left empty.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml

from kbexpand.sources.corpus import CORPUS, DOCUMENTS, ENTITIES, write_part

_ENTITIES_PER_PART, _DOCUMENTS_PER_PART = 10_000, 20_000
_WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in "aeiou" for c in ("ra", "len", "mos", "tik", "vu")]
_STEPS, _BATCH = 3, 32


def name_of(number: int) -> str:
    return " ".join(_WORDS[number // 300**place % 300] for place in range(3)).title()


def write_entities(corpus: Path, count: int) -> None:
    """Records of about 2.5 KB, so that a million are more than one Arrow `string` column can hold."""
    texts = [" ".join(np.random.default_rng(n).choice(_WORDS, 420)) for n in range(97)]
    for part, first in enumerate(range(0, count, _ENTITIES_PER_PART)):
        rows = []
        for number in range(first, min(count, first + _ENTITIES_PER_PART)):
            name, text = name_of(number), texts[number % 97]
            sentences = [
                {"text": f"{name} {text[n : n + 40]}", "start": 0, "end": len(name)} for n in (0, 50)
            ]
            record = {"id": f"e{number}", "name": name, "description": text, "sentences": sentences}
            record["counts"] = {"made": {name: 2}}
            rows.append({"id": record["id"], "links": 2, "record": json.dumps(record)})
        write_part(corpus / "entities", part, pa.Table.from_pylist(rows, ENTITIES))


def write_documents(corpus: Path, entities: int, count: int) -> None:
    """Each is one short sentence with two links."""
    for part, first in enumerate(range(0, count, _DOCUMENTS_PER_PART)):
        pages = []
        for number in range(first, min(count, first + _DOCUMENTS_PER_PART)):
            text, links = _WORDS[number % 299], []
            for entity in (number % entities, (number * 7919 + 1) % entities):
                text += f" {_WORDS[(number + entity) % 293]} {(name := name_of(entity))}"
                links.append({"start": len(text) - len(name), "end": len(text), "entity": f"e{entity}"})
            pages.append({"id": None, "text": text, "mentions": links})
        write_part(corpus / "documents", part, pa.Table.from_pylist(pages, DOCUMENTS))
    CORPUS.write(corpus, name="made", entities=entities, documents=count)


def write_base(folder: Path) -> None:
    """Two random layers of width 64."""
    import torch
    import transformers

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", ":", *_WORDS]
    transformers.BertTokenizer(vocab={token: n for n, token in enumerate(tokens)}).save_pretrained(folder)
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **shape)).save_pretrained(folder)


def write_recipe(work: Path, entities: int, documents: int) -> None:
    """`paper`, with only its base, batches and epochs changed."""
    from kbexpand.training.recipe import load_recipe

    def brief(examples: int) -> dict[str, float]:
        return {"batch": _BATCH, "epochs": _STEPS * _BATCH / examples}

    stages = [stage.model_dump() | brief(documents) for stage in load_recipe("paper").pretraining.stages]
    recipe = {"extends": "paper", "base": str(work / "base"), "pretraining": {"stages": stages}}
    recipe |= {"description": brief(entities), "hyperlink": brief(entities), "spans": brief(800)}
    (work / "recipe.yaml").write_text(yaml.safe_dump(recipe))


def drive(work: Path, trains: bool) -> None:
    """In a process of its own, `kbexpand train`, or only as much of it as prepares the corpus."""
    from kbexpand.cli.main import main
    from kbexpand.pipelines import train

    def prepare_and_note(*arguments: object) -> None:
        prepare(*arguments)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(json.dumps({"driver_gb": round(peak / 1e9, 2)}), flush=True)
        if not trains:
            sys.exit()

    prepare, train.prepare = train.prepare, prepare_and_note
    arguments = "train", work / "corpus", "--out", work / "model", "--config", work / "recipe.yaml"
    sys.exit(main([*map(str, arguments), "--workers", "2"]))


def measure(work: Path, entities: int, sizes: list[int]) -> None:
    (corpus := work / "corpus").mkdir()
    write_base(work / "base")
    write_entities(corpus, entities)
    for documents, job in zip(sizes, ("prepare", "train"), strict=True):
        write_documents(corpus, entities, documents)
        write_recipe(work, entities, documents)
        measured = sys.executable, Path(__file__).with_name("measure.py"), sys.executable, __file__
        done = subprocess.run([*measured, work, "--drive", job], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        figures = json.loads(done.stdout.splitlines()[0]) | json.loads(done.stderr.splitlines()[-1])
        print(json.dumps({"job": job, "entities": entities, "documents": documents} | figures), flush=True)
    from kbexpand.model.storage import load_model

    events = [json.loads(line) for line in (work / "model/training.jsonl").read_text().splitlines()]
    stages = [event["stage"] for event in events if "loss" in event]
    steps = {stage: stages.count(stage) for stage in stages}
    print(json.dumps({"rows": len(load_model(work / "model").rows), "steps": steps}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--entities", type=int, default=1_000_000)
    parser.add_argument(
        "--documents", type=int, nargs=2, default=[100_000, 1_000_000], metavar=("FEW", "MANY")
    )
    parser.add_argument("--drive", choices=("prepare", "train"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.drive:
        drive(options.work, options.drive == "train")
    options.work.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work) as scratch:
        measure(Path(scratch).resolve(), options.entities, options.documents)
