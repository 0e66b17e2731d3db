"""Whether entities are in English, which decides their base model."""

from collections.abc import Sequence

import py3langid

from kbexpand.records.core import Entity


def is_english(entities: Sequence[Entity], texts: Sequence[str] = ()) -> bool:
    """Judged on descriptions and documents or, lacking both, on names. A mixed corpus is not English."""
    prose = [entity.description for entity in entities if entity.description] + list(texts)
    texts = prose or [entity.name for entity in entities]
    texts = [text[:300] for text in texts[:: max(1, len(texts) // 300)]]
    samples = [" ".join(texts[start : start + 5]) for start in range(0, len(texts), 5)]
    return sum(py3langid.classify(sample)[0] == "en" for sample in samples) >= 0.8 * len(samples)
