"""Recognising OpenStreetMap's groups once their keys have changed, so that they keep their stored ids.

A corpus's id for a group hashes its address, which changes when a boundary moves. Its objects stay the same.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.kb.incoming import Incoming, from_sources
from kbexpand.records.core import Entity
from kbexpand.sources.corpus import parse_entities, read_part
from kbexpand.store.rows import ONLINE, Redirect
from kbexpand.store.snapshot import Snapshot
from kbexpand.text.folding import folded_key

_MEMBERS = r'"members":\[(?P<members>[^\]]*)\]'
"""Finds them in a record's JSON, which is far quicker than parsing every record."""


@dataclass
class Regrouped:
    """How a corpus's groups continue the stored ones."""

    kept: dict[str, str] = field(default_factory=dict)
    """The id to store a group under, by the corpus's id for it, where the two differ."""
    joined: dict[str, Redirect] = field(default_factory=dict)
    """The stored groups that have become part of another."""
    spare: dict[str, Redirect] = field(default_factory=dict)
    """The corpus's ids that are not used. Each leads to the kept one, and so remembers it."""


def regrouped(incoming: Incoming, snapshot: Snapshot) -> Regrouped:
    """Match the groups of a corpus with the stored ones by the objects that they share."""
    if not incoming.corpus.is_osm:
        return Regrouped()
    old, new = _unsettled(incoming, snapshot)
    pairs = _pairs(old, new)
    kept: dict[str, str] = {}
    continued: set[str] = set()
    for old_id, new_id in [*pairs, *_remembered(incoming, snapshot)]:
        if new_id not in kept and old_id not in continued:
            kept[new_id] = old_id
            continued.add(old_id)
    in_corpus = _in_corpus(incoming, old.keys() | continued)
    for taken in sorted((continued & in_corpus) - kept.keys()):  # Another group now has a kept id's key.
        kept[taken] = _unused_id(taken, incoming, snapshot)
    used = set(kept.values()) | (in_corpus - kept.keys())
    joined = {
        old_id: Redirect(redirect=kept.get(to, to)) for old_id, to in reversed(pairs) if old_id not in used
    }
    occupied = {id_ for id_, row in snapshot.get(kept).items() if row.entity or row.target in used}
    spare = {id_: Redirect(redirect=to) for id_, to in kept.items() if id_ not in used | occupied}
    return Regrouped({new_id: old_id for new_id, old_id in kept.items() if new_id != old_id}, joined, spare)


def _unsettled(incoming: Incoming, snapshot: Snapshot) -> tuple[dict[str, Entity], dict[str, Entity]]:
    """The stored groups that the corpus does not have just so, and the corpus's that share their objects."""
    entities = snapshot.entities("id", "source", "place")
    entities = from_sources(entities, lambda source: source == ONLINE or incoming.is_its_source(source))
    stored = pa.table({"id": entities["id"], "members": _members(entities["place"])}).drop_null()
    if not stored:
        return {}, {}
    listed = pa.concat_tables(
        [stored.slice(0, 0), *(_listing(incoming, table) for table in _tables(incoming))]
    )
    changed = stored.join(listed, ["id", "members"], join_type="left anti")
    old_ids = _sharing(changed, listed)
    new_ids = _sharing(listed, changed)
    wanted = pa.array(new_ids, pa.string())
    rows = snapshot.get({*old_ids, *new_ids}).values()  # A group that is stored already keeps its id.
    old = {group.id: group for row in rows for group in (row.layered.imported, *row.layered.merged) if group}
    new = {
        incoming.stored_ids.of(group.id): group
        for table in (_tables(incoming) if new_ids else ())
        for group in parse_entities(table.filter(pc.is_in(incoming.stored_ids.of_all(table["id"]), wanted)))
    }
    return old, new


def _tables(incoming: Incoming) -> Iterator[pa.Table]:
    return map(read_part, incoming.corpus.entity_parts)


def _listing(incoming: Incoming, table: pa.Table) -> pa.Table:
    return pa.table({"id": incoming.stored_ids.of_all(table["id"]), "members": _members(table["record"])})


def _members(records: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.struct_field(pc.extract_regex(records, _MEMBERS), "members").cast(pa.string())


def _sharing(groups: pa.Table, others: pa.Table) -> list[str]:
    """The ids of those groups that have an object of any of the others."""
    objects = pc.split_pattern(groups["members"], ",")
    shared = pc.is_in(pc.list_flatten(objects), pc.list_flatten(pc.split_pattern(others["members"], ",")))
    return groups["id"].take(pc.list_parent_indices(objects).filter(shared)).unique().to_pylist()


def _pairs(old: dict[str, Entity], new: dict[str, Entity]) -> list[tuple[str, str]]:
    """Stored and new ids that are one place: equal ones first, then by how many objects they share."""
    holders = defaultdict(list)
    for old_id, group in old.items():
        for member in group.members:
            holders[member].append(old_id)
    shared = Counter(
        (old_id, new_id)
        for new_id, group in new.items()
        for member in group.members
        for old_id in holders[member]
    )
    pairs = [(old_id, new_id) for old_id, new_id in shared if _is_same_place(old[old_id], new[new_id])]
    paired = {old_id for old_id, _ in pairs}
    pairs += [(id_, id_) for id_ in (old.keys() & new.keys()) - paired]  # Drawn anew, under the same key.
    return sorted(pairs, key=lambda pair: (pair[0] != pair[1], -shared[pair], pair))


def _is_same_place(old: Entity, new: Entity) -> bool:
    """A shop that takes another's premises often takes its node too, and must not get its labels."""
    old_names = set(map(folded_key, [old.name, *old.aliases]))
    new_names = set(map(folded_key, [new.name, *new.aliases]))
    return bool(old_names & new_names or set(old.same_as) & set(new.same_as))


def _remembered(incoming: Incoming, snapshot: Snapshot) -> list[tuple[str, str]]:
    """Stored and new ids that an earlier import has paired. A deleted group has no objects to be known by."""
    redirects = snapshot.current_rows("id", "source", "redirect").drop_null()
    listed = pc.is_in(redirects["id"], incoming.ids)
    target_listed = pc.is_in(redirects["redirect"], incoming.ids)
    rows = redirects.filter(pc.and_not(listed, target_listed)).sort_by("id").to_pylist()
    return [(row["redirect"], row["id"]) for row in rows if incoming.is_its_source(row["source"])]


def _in_corpus(incoming: Incoming, ids: set[str]) -> set[str]:
    return set(incoming.ids.filter(pc.is_in(incoming.ids, pa.array(ids, pa.string()))).to_pylist())


def _unused_id(taken: str, incoming: Incoming, snapshot: Snapshot) -> str:
    """An id of the usual form, which is the same if the import is repeated."""
    candidate = taken
    while candidate == taken or snapshot.locate([candidate]):
        candidate = f"{incoming.stored_ids.prefix}osm:{hashlib.sha256(candidate.encode()).hexdigest()[:20]}"
    return candidate
