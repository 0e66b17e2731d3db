"""Refusing a corpus whose ids belong to other sources, with the flags that fit the likely cause."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.kb.incoming import Incoming, current_rows
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import parse_entities, read_part
from kbexpand.store.snapshot import Snapshot
from kbexpand.text.folding import folded_key

_COMPARED = 1000
_NAMED = 3


def check_collisions(incoming: Incoming, snapshot: Snapshot) -> None:
    """Refuse an import that would replace rows of a source which the user has not named."""
    _check_prefix(incoming, snapshot)
    rows = current_rows(snapshot, "id", "source", "name")
    sources = rows["source"].unique().to_pylist()
    others = [source for source in sources if incoming.claim.forbids(incoming.source, source)]
    foreign = rows.filter(pc.is_in(rows["source"], pa.array(others, pa.string())))
    shared = foreign.filter(pc.is_in(foreign["id"], incoming.ids))
    if not shared:
        return
    holders = [source for source, _ in Counter(shared["source"].to_pylist()).most_common()]
    problem = (
        f"{len(shared):,} of the {len(incoming.ids):,} ids of {incoming.source!r} already belong to "
        f"{_listed(holders)}, such as {_listed(shared['id'][:_NAMED].to_pylist())}."
    )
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
    first, last = pc.min(held).as_py(), pc.max(held).as_py()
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
