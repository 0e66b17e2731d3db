"""The whole `expand` command, against sentence-transformers and the matrix products alone."""

import os
from functools import partial
from itertools import islice

import torch
from sentence_transformers import SentenceTransformer

from kbexpand.model.base import Model
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.passages import description_passages, description_text
from kbexpand.records.core import names_of
from kbexpand.sources.corpus import Corpus
from recipes.knowledge_bases import read_entities
from speed.precision import faster_precisions
from speed.workshop import Ratios, Workshop, command, seconds

DESCRIPTIONS = int(os.environ.get("DESCRIPTIONS", 100_000))
_SAMPLE = 2_500
"""sentence-transformers has no start-up to spread, so it reads a sample before each `expand` and after it."""


def ceiling(model: Model) -> float:
    """Tokens a second, if the layers' products in float32 were all the work."""
    weights = [p.detach() for p in model.description.transformer.layers.parameters() if p.dim() == 2]
    inputs = [torch.randn(1024, weight.shape[1]) for weight in weights]
    turns = [seconds(lambda: [x @ w.T for x, w in zip(inputs, weights, strict=True)]) for _ in range(20)]
    return 1024 * len(turns) / sum(turns)


def measure(workshop: Workshop) -> Ratios:
    def described():
        entities = read_entities(workshop.data / "wiki/entities.jsonl.zst")
        return islice((entity for entity in entities if entity.description), DESCRIPTIONS)

    corpus = workshop.corpus(f"described-{DESCRIPTIONS}", described)
    entities = list(Corpus.open(corpus).read_entities())
    texts = [*map(description_text, entities), *(name for entity in entities for name in names_of(entity))]
    sample, theirs = texts[:: max(1, len(texts) // _SAMPLE)], SentenceTransformer(ENGLISH_BASE)
    model = untrained_model(ENGLISH_BASE)
    tokens = sum(map(len, description_passages(texts, model.tokenizer, model.config.method)))
    theirs.max_seq_length = model.config.method.description_tokens  # Both read the same tokens.
    theirs.encode(sample[:64])
    before = seconds(theirs.encode, sample), ceiling(model)
    for name, setting in faster_precisions().items():
        with workshop.scratch() as folder:
            ours = seconds(partial(command, precision=setting), "expand", corpus, "--kb", folder / "kb")
        after = seconds(theirs.encode, sample), ceiling(model)
        reference = 2 * len(sample) / (before[0] + after[0])
        yield (
            f"descriptions and names a second in {name}, and sentence-transformers",
            len(texts) / ours,
            reference,
        )
        yield f"tokens a second in {name}, and float32's ceiling", tokens / ours, (before[1] + after[1]) / 2
        before = after
