"""`link` with no candidates given, against the time for sentence-transformers to embed the same texts."""

import gc

from sentence_transformers import SentenceTransformer

from kbexpand import Document, KnowledgeBase
from kbexpand.model.hub import ENGLISH_BASE
from speed.workshop import Ratios, Workshop, seconds

_SHARES = 4
"""The sides take turns on this many shares of the texts, so that a busy moment slows them alike."""


def measure(workshop: Workshop) -> Ratios:
    cut = SentenceTransformer(ENGLISH_BASE)
    whole = SentenceTransformer(ENGLISH_BASE)
    whole.max_seq_length = 512  # By default it skips the end of most abstracts.
    ours, *theirs = _seconds(workshop, "ncbi-disease", True, whole, cut)
    yield "seconds to link raw abstracts, and to embed them whole", ours, theirs[0]
    yield f"the same, and to embed their first {cut.max_seq_length} tokens", ours, theirs[1]
    yield "seconds to link short names, and to embed them", *_seconds(workshop, "melo-en", False, cut)


def _seconds(workshop: Workshop, name: str, is_raw: bool, *encoders: SentenceTransformer) -> list[float]:
    """Ours and then each encoder's. They warm up on the dev split, and meet each test text once."""
    kb = KnowledgeBase(workshop.knowledge_bases.open(name).store.path)
    turns = []
    dev, test = (
        workshop.knowledge_bases.documents(f"catalogues/{name}/{s}.jsonl.zst") for s in ("dev", "test")
    )
    gc.collect()  # Else one side pays for the collection that all the imports have made due.
    for share in (dev[:50], *(test[start::_SHARES] for start in range(_SHARES))):
        texts = [document.text for document in share]
        documents = [Document(text=text) for text in texts] if is_raw else share
        turns.append([seconds(kb.link, documents), *(seconds(encoder.encode, texts) for encoder in encoders)])
    return list(map(sum, zip(*turns[1:], strict=True)))
