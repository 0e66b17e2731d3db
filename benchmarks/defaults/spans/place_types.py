"""Fit the classifier of place types, on the spans that the shipped span model finds. Nothing else changes.

PYTHONPATH=benchmarks python -m defaults.spans.place_types DATA WORK
"""

import argparse
import json
import pickle
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random

import torch
from safetensors.torch import save_file

from defaults.spans.journeys import journeys
from defaults.spans.labels import JAPANESE, japanese_documents
from defaults.spans.teacher import records
from kbexpand.evaluation.places.spans import span_figures
from kbexpand.files.folders import whole_file
from kbexpand.linking.mentions.finding import find_spans, likeliest
from kbexpand.linking.sentences import read_sentences
from kbexpand.model.base import Model
from kbexpand.model.hub import MULTILINGUAL_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.spans.default import signature
from kbexpand.model.spans.place_types import CLASSES, DEFAULT_TYPES, PlaceTypes, SpanTable
from kbexpand.records.batches import in_batches
from kbexpand.records.core import Document, Mention
from kbexpand.store.view import View
from kbexpand.training.places.lessons import classes_of

_EPOCHS, _BATCH, _RATE, _DECAY = 12, 128, 3e-3, 0.3
_ABSTRACTS = 60

Read = tuple[Document, list[tuple[int, int]], list[bool], SpanTable]
"""A document, its spans that are labelled or found, which of them were found, and their table."""


def english(data: Path) -> Iterator[Document]:
    """Places of any type, other names, and diseases, so that other text than Japanese is not all typed."""
    abstracts = islice(records(data / "catalogues/ncbi-disease/train.jsonl.zst"), _ABSTRACTS)
    for row in (*records(data / "raw-text/ner-wikigold/train.jsonl.zst"), *abstracts):
        kinds = ("|".join(CLASSES[1:3]) if m.get("type") == "LOC" else "OTHER" for m in row["mentions"])
        pairs = zip(row["mentions"], kinds, strict=True)
        yield Document(
            text=row["text"], mentions=[Mention(start=m["start"], end=m["end"], type=k) for m, k in pairs]
        )


def read(model: Model, documents: list[Document]) -> Iterator[Read]:
    """With an empty knowledge base."""
    for batch in in_batches(document for document in documents if document.mentions):
        texts = [document.text for document in batch]
        sentences = read_sentences(model, [Document(text=text) for text in texts])
        each = find_spans(model, View.of([]), texts, sentences)
        for document, own, proposed in zip(batch, sentences, each, strict=True):
            found = [span for span in likeliest(proposed) if proposed[span].probability > 0.5]
            spans = sorted({*found, *((m.start, m.end) for m in document.mentions)})
            table = SpanTable.of(document.text, own.tokens, own.states, spans)
            yield document, spans, [span in found for span in spans], table


def allowed(document: Document, spans: list[tuple[int, int]]) -> Iterator[list[bool]]:
    """The classes that each span's label allows. A span that is only part of a place's name is no place."""
    labels = {(m.start, m.end): classes_of(m, document.text) for m in document.mentions}
    for span in spans:
        own = {kind if kind in CLASSES else None for kind in labels.get(span, [None])}
        yield [kind in own for kind in CLASSES]


def fit(taught: list[Read], width: int) -> PlaceTypes:
    torch.manual_seed(0)
    table = SpanTable(*map(torch.cat, zip(*(own[3] for own in taught), strict=True)))
    right = torch.tensor([row for document, spans, _, _ in taught for row in allowed(document, spans)])
    types, batches = (
        PlaceTypes(width),
        [b for _ in range(_EPOCHS) for b in torch.randperm(len(right)).split(_BATCH)],
    )
    optimiser = torch.optim.AdamW(types.parameters(), _RATE, weight_decay=_DECAY, fused=True)
    for step, rows in enumerate(batches):
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 50, 1 - step / len(batches))
        logits = types(SpanTable(table.states[rows], table.endings[rows]))
        loss = logits.logsumexp(1) - logits.masked_fill(~right[rows], -torch.inf).logsumexp(1)
        optimiser.zero_grad()
        loss.mean().backward()
        optimiser.step()
    return types.eval()


def figures(types: PlaceTypes, dev: list[Read]) -> dict[str, float]:
    found = [
        {span: kind for span, was, kind in zip(spans, were, types.of(table), strict=True) if was and kind}
        for _, spans, were, table in dev
    ]
    return span_figures([own[0] for own in dev], found)["place names"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    data, cache = (options := parser.parse_args()).data, options.work / "place-types.pickle"
    model = untrained_model(MULTILINGUAL_BASE).use_best_device()
    model.fast = True
    if not cache.exists():
        options.work.mkdir(parents=True, exist_ok=True)
        japanese = japanese_documents(data)
        sets = {"train": [*japanese, *journeys(japanese, 600, Random(0)), *english(data)]}
        sets |= {name: japanese_documents(data, "dev", [name]) for name in JAPANESE}
        whole_file(cache, pickle.dumps({name: list(read(model, own)) for name, own in sets.items()}))
    sets = pickle.loads(cache.read_bytes())
    types = fit(sets.pop("train"), model.config.shape.width)
    print(json.dumps({f"{name}, dev": figures(types, own) for name, own in sets.items()}))
    weights = {name: weight.half() for name, weight in types.state_dict().items()}
    save_file(weights | {"signature": signature(model.description.transformer)}, DEFAULT_TYPES)


if __name__ == "__main__":
    main()
