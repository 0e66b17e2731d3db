"""The whole `expand` command on Wikipedia's entities, against sentence-transformers on the same texts."""

import os
import subprocess
from itertools import islice

from sentence_transformers import SentenceTransformer

from kbexpand.model.config import Method
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.passages import description_text
from kbexpand.pipelines.ingest import ingest_entities
from kbexpand.records.core import names_of
from recipes.knowledge_bases import read_entities
from rig.processes import PROGRAM
from speed.workshop import Ratios, Workshop, seconds

_ENTITIES = int(os.environ.get("ENTITIES", 100_000))
_SAMPLE = 2_500
"""sentence-transformers has no start-up to spread, so it reads a sample before `expand` and after it."""


def measure(workshop: Workshop) -> Ratios:
    described = (
        entity for entity in read_entities(workshop.data / "wiki/entities.jsonl.zst") if entity.description
    )
    entities = list(islice(described, _ENTITIES))
    texts = [*map(description_text, entities), *(name for entity in entities for name in names_of(entity))]
    sample = texts[:: max(1, len(texts) // _SAMPLE)]
    theirs = SentenceTransformer(ENGLISH_BASE)
    theirs.max_seq_length = Method().description_tokens  # Both read the same tokens.
    theirs.encode(sample[:64])
    with workshop.scratch() as folder:
        ingest_entities(entities, folder / "corpus")
        command = [*PROGRAM, "expand", folder / "corpus", "--kb", folder / "kb", "--model", ENGLISH_BASE]
        before = seconds(theirs.encode, sample)
        ours = seconds(lambda: subprocess.run(command, capture_output=True, check=True))
        after = seconds(theirs.encode, sample)
    reference = 2 * len(sample) / (before + after)
    yield "descriptions and names a second, and sentence-transformers", len(texts) / ours, reference
