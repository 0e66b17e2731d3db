"""Whether entities are in English, which decides their base model. benchmarks/base_choice.py measures it."""

import math
from collections import Counter
from collections.abc import Sequence

from kbexpand.records.core import Entity
from kbexpand.text.language import identifier

_MOST_ENTITIES = 500
_MOST_CHARACTERS = 300
_NO_LANGUAGE = "zxx"
_LEAD, _MARGIN = 4.0, 0.05
"""Names of people, species and brands look a little like every language. So another one must have this many
times the probability of English, and this much more."""
_SURE, _MIXED = 0.5, 0.1
"""A catalogue is mixed if more than this share of it is in other languages with this probability."""


def is_english(entities: Sequence[Entity], texts: Sequence[str] = ()) -> bool:
    """Return whether these entities, and these texts about them, are English throughout, or give no sign."""
    step = math.ceil(len(entities) / _MOST_ENTITIES) or 1
    samples = [*map(_wording, entities[::step]), *texts]
    english = 0.0
    others: Counter[str] = Counter()
    surely_other = 0
    for sample in samples:
        probabilities = dict(identifier().rank(sample[:_MOST_CHARACTERS].lower()))
        del probabilities[_NO_LANGUAGE]
        english += probabilities.pop("en")
        others.update(probabilities)
        surely_other += max(probabilities.values()) > _SURE
    is_outweighed = max(others.values(), default=0) > _LEAD * english + _MARGIN
    is_mixed = surely_other > _MIXED * len(samples)
    return not (is_outweighed or is_mixed)


def _wording(entity: Entity) -> str:
    """What the encoder reads of an entity, less the headers, which are English in many a foreign table."""
    values = (value for value in entity.attributes.values() if isinstance(value, str))
    return f"{entity.name} {entity.description or ' '.join(values)}"
