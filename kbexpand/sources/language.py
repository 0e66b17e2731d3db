"""Whether a corpus is in English, which decides its base model."""

from itertools import islice

import py3langid

from kbexpand.sources.corpus import Corpus


def is_english(corpus: Corpus) -> bool:
    """Judged on descriptions and documents or, lacking both, on names. A mixed corpus is not English."""
    entities = list(islice(corpus.read_entities(), 10_000))
    prose = [entity.description for entity in entities if entity.description]
    prose += [page["text"] for page in islice(corpus.read_pages(), 100)]
    texts = prose or [entity.name for entity in entities]
    texts = [text[:300] for text in texts[:: max(1, len(texts) // 300)]]
    samples = [" ".join(texts[start : start + 5]) for start in range(0, len(texts), 5)]
    return sum(py3langid.classify(sample)[0] == "en" for sample in samples) >= 0.8 * len(samples)
