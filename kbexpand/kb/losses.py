"""What a corpus would take from the stored entities of its source. Much of it suggests a damaged file."""

import math
from collections import Counter
from collections.abc import Iterator

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.incoming import Incoming
from kbexpand.records.core import Entity
from kbexpand.sources.corpus import Corpus, parse_entities, read_part
from kbexpand.store.snapshot import Snapshot

_SMALLEST_SOURCE = 100
_RENAMING, _FEWEST_RENAMED = "change the name", 3
"""Even in a small source, so many new names suggest another catalogue in a file of the same name."""
_SAMPLE, _SAMPLED_PARTS = 3000, 10
_OPTIONAL = ("description", "aliases", "sentences", "location", "popularity", "members", "same_as")


def doubts(incoming: Incoming, snapshot: Snapshot, removed: int, kb: AnyPath) -> Iterator[str]:
    """Yield the reasons to think that the corpus is damaged, or is not its source's."""
    held = len(incoming.held(snapshot))
    entities = f"the {held:,} entities that {kb} has from {incoming.source!r}"
    if incoming.claim.former:
        entities += " and its former sources"
    if 10 * removed > held:
        yield (
            f"--sync would remove {removed:,} of {entities}, which is over a tenth. "
            "Check that the corpus is whole, then add --force."
        )
    if losses := _wide_losses(incoming, snapshot, held):
        yield (
            f"this would {' and '.join(losses)} of {entities}, which is over half. Check the file's headers "
            "and --column, then add --force. If it is another catalogue, give it another --source."
        )


def _wide_losses(incoming: Incoming, snapshot: Snapshot, held: int) -> list[str]:
    """Each loss that over half of the source would suffer, as in 'empty the description of 190'."""
    if not held or not incoming.corpus.entities:
        return []
    sample = {incoming.stored_ids.of(entity.id): entity for entity in _sample(incoming.corpus)}
    rows = snapshot.get(sample).values()
    counts = Counter(
        loss
        for row in rows
        if (imported := row.layered.imported) and incoming.is_own(row.source)
        for loss in _losses(imported, sample[row.id])
    )
    scale = incoming.corpus.entities / len(sample)
    return [
        f"{loss} of {'about ' * (scale > 1)}{min(held, round(count * scale)):,}"
        for loss, count in counts.items()
        if 2 * count * scale > held
        if held >= _SMALLEST_SOURCE or (loss == _RENAMING and count >= _FEWEST_RENAMED)
    ]


def _sample(corpus: Corpus) -> list[Entity]:
    """All of a small corpus, and an even sample of a large one, so that the check costs little."""
    parts = corpus.entity_parts
    stride = math.ceil(len(parts) / _SAMPLED_PARTS) or 1
    step = math.ceil(corpus.entities / stride / _SAMPLE) or 1
    tables = (read_part(part)[::step] for part in parts[::stride])
    return [entity for table in tables for entity in parse_entities(table)]


def _losses(old: Entity, new: Entity) -> Iterator[str]:
    if old.name != new.name:
        yield _RENAMING
    for field in _OPTIONAL:
        if getattr(old, field) and getattr(new, field) in (None, "", []):
            yield f"empty the {field}"
    for key in sorted(old.attributes.keys() - new.attributes.keys()):
        yield f"empty the attribute {key!r}"
