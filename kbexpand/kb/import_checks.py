"""Refusing a corpus that has other sources' ids or seems damaged, with the flags that fit the cause."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.files.s3 import AnyPath
from kbexpand.kb.incoming import Incoming, from_sources
from kbexpand.records.core import Entity
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import Corpus, parse_entities, read_part
from kbexpand.store.snapshot import Snapshot
from kbexpand.text.folding import folded_key

_COMPARED = 1000
_NAMED = 3
_SMALLEST_SOURCE = 100
_RENAMING = "change the name"
_FEWEST_RENAMED = 3
"""Even in a small source, so many new names suggest another catalogue in a file of the same name."""
_SAMPLE = 3000
_SAMPLED_PARTS = 10
_OPTIONAL = ("description", "aliases", "sentences", "location", "popularity", "members", "same_as")


def check_collisions(incoming: Incoming, snapshot: Snapshot) -> None:
    """Refuse an import that would replace rows of a source which the user has not named."""
    _check_prefix(incoming, snapshot)
    rows = snapshot.current_rows("id", "source", "name")
    foreign = from_sources(rows, lambda source: incoming.claim.forbids(incoming.source, source))
    shared = foreign.filter(pc.is_in(foreign["id"], incoming.ids))
    if not shared:
        return
    holders = [source for source, _ in Counter(shared["source"].to_pylist()).most_common()]
    problem = (
        f"{len(shared):,} of the {len(incoming.ids):,} ids of {incoming.source!r} already belong to "
        f"{_listed(holders)}, such as {_listed(shared['id'][:_NAMED].to_pylist())}."
    )
    sources = rows["source"].unique().to_pylist()
    raise InputError(f"{problem} {_advice(incoming, shared, holders, sources)}")


def _advice(incoming: Incoming, shared: pa.Table, holders: list[str], sources: list[str]) -> str:
    prefix = f"--id-prefix {shlex.quote(incoming.source + ':')}"
    take_over = _flags("--take-over", holders)
    if not _names_mostly_agree(incoming, shared):
        return (
            f"Their names differ, so they look like other things. To keep both, add `{prefix}` to every "
            f"import of this file. To replace those entities on purpose, add `{take_over}`."
        )
    if 2 * len(shared) <= len(incoming.ids):
        return (
            f"If they are the same things, and this file has them from now on, add `{take_over}`. "
            f"To keep both, add `{prefix}` to every import of this file."
        )
    return (
        f"{_advice_on_source(incoming.source, holders[0], sources)} If it is another catalogue, add "
        f"`{prefix}` to keep both, or `{take_over}` to move just these ids to it."
    )


def _advice_on_source(source: str, holder: str, sources: list[str]) -> str:
    """Sources whose names differ only in their digits may be one catalogue, under each day's name."""
    days = sorted(name for name in sources if _undated(name) == _undated(holder) and name != source)
    if len(days) == 1 and source not in sources:
        return f"If this is a newer file of that catalogue, add `{_flags('--source', [holder])}` every time."
    lasting = source
    if _undated(source) == _undated(holder):
        lasting = re.sub(r"[\W_]*\d+", "", holder).strip(" _-.") or "catalogue"
    patterns = sorted({re.sub(r"\d", "?", name) for name in days})
    return (
        f"If this is the newest file of the catalogue that was imported as {_listed(days)}, join them with "
        f"`{_flags('--source', [lasting])} --sync {_flags('--former-source', patterns)}`, which also removes "
        f"what the file no longer has. After that, add `{_flags('--source', [lasting])}` every time."
    )


def _undated(source: str) -> str:
    return re.sub(r"\d+", "0", source)


def _names_mostly_agree(incoming: Incoming, shared: pa.Table) -> bool:
    """Judged on the first parts of the corpus that have enough of these ids."""
    agreed: list[bool] = []
    for part in incoming.corpus.entity_parts:
        table = read_part(part)
        found = pc.index_in(incoming.stored_ids.of_all(table["id"]), shared["id"])
        stored_names = shared["name"].take(found.drop_null()[:_COMPARED]).to_pylist()
        entities = parse_entities(table.filter(found.is_valid())[:_COMPARED])
        pairs = zip(stored_names, entities, strict=True)
        agreed += [folded_key(name) == folded_key(entity.name) for name, entity in pairs if name]
        if len(agreed) >= _COMPARED:
            break
    return 2 * sum(agreed) >= len(agreed)


def _check_prefix(incoming: Incoming, snapshot: Snapshot) -> None:
    """Refuse a file whose source was imported with a prefix that this run lacks, which would double it."""
    held = incoming.held(snapshot)["id"]
    if not held or pc.any(pc.is_in(held, incoming.ids)).as_py():
        return
    corpus_ids = incoming.corpus.entity_columns("id")["id"][:_COMPARED].to_pylist()
    first = pc.min(held).as_py()
    last = pc.max(held).as_py()
    for prefix in (first[:length] for length in range(1, len(first))):
        if not last.startswith(prefix):
            return
        if prefix[-1].isdigit():  # Running numbers share their thousands.
            continue
        found = snapshot.still_from(incoming.source, [prefix + id_ for id_ in corpus_ids])
        if 2 * len(found) > len(corpus_ids):
            raise InputError(
                f"the ids of {incoming.source!r} are stored with a prefix, as in {found[0]!r}. Add "
                f"`--id-prefix {shlex.quote(prefix)}`, or give another --source if this is another catalogue."
            )


def _flags(flag: str, values: Iterable[str]) -> str:
    return " ".join(f"{flag} {shlex.quote(value)}" for value in values)


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(map(repr, names[:_NAMED])) + (f" and {more:,} more" if more > 0 else "")


def signs_of_damage(incoming: Incoming, snapshot: Snapshot, removed: int, kb: AnyPath) -> Iterator[str]:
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
    harms = _widespread_harms(incoming, snapshot, held)
    if harms:
        yield (
            f"this would {' and '.join(harms)} of {entities}, which is over half. Check the file's headers "
            "and --column, then add --force. If it is another catalogue, give it another --source."
        )


def _widespread_harms(incoming: Incoming, snapshot: Snapshot, held: int) -> list[str]:
    """What would be done to over half of the source, as in 'empty the description of 190'."""
    if not held or not incoming.corpus.entities:
        return []
    sample = {incoming.stored_ids.of(entity.id): entity for entity in _sample(incoming.corpus)}
    counts: Counter[str] = Counter()
    for row in snapshot.get(sample).values():
        if row.layered.imported and incoming.is_its_source(row.source):
            counts.update(_harms(row.layered.imported, sample[row.id]))
    scale = incoming.corpus.entities / len(sample)
    about = "about " if scale > 1 else ""
    return [
        f"{harm} of {about}{min(held, round(count * scale)):,}"
        for harm, count in counts.items()
        if 2 * count * scale > held
        if held >= _SMALLEST_SOURCE or (harm == _RENAMING and count >= _FEWEST_RENAMED)
    ]


def _sample(corpus: Corpus) -> list[Entity]:
    """All of a small corpus, and an even sample of a large one, so that the check costs little."""
    parts = corpus.entity_parts
    stride = math.ceil(len(parts) / _SAMPLED_PARTS) or 1
    step = math.ceil(corpus.entities / stride / _SAMPLE) or 1
    tables = (read_part(part)[::step] for part in parts[::stride])
    return [entity for table in tables for entity in parse_entities(table)]


def _harms(old: Entity, new: Entity) -> Iterator[str]:
    if old.name != new.name:
        yield _RENAMING
    for field in _OPTIONAL:
        if getattr(old, field) and getattr(new, field) in (None, "", []):
            yield f"empty the {field}"
    for key in sorted(old.attributes.keys() - new.attributes.keys()):
        yield f"empty the attribute {key!r}"
