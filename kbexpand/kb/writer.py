"""Writing entities into a store: who may replace what, and what needs encoding."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kbexpand.kb.incoming import Claim
from kbexpand.kb.install import InstalledModel
from kbexpand.kb.pending import Pending, to_change, with_labels_in_place
from kbexpand.kb.row_encoder import needs_encoding
from kbexpand.kb.succession import (
    deleted,
    handed_over,
    handed_to_other_source,
    is_stranger,
    repointed,
    set_aside,
    still_listed,
    survivors,
)
from kbexpand.migrations.labels import upgrade_labels
from kbexpand.records.core import Entity
from kbexpand.records.errors import InputError, warn_of_each
from kbexpand.records.labels import check_entity_id
from kbexpand.records.layers import Layers
from kbexpand.store.rows import ONLINE, Row, Vectors
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import ROWS_IN_COMMIT, Change, ChangePlan, Store
from kbexpand.store.upkeep import keep_up, with_neighbours

log = logging.getLogger(__name__)

Guard = Callable[[Snapshot], None]
"""It may refuse a write by raising. What it saw of the write's ids still holds at the commit."""
Encoded = dict[str, dict[str, Vectors]]
"""By a model's id, the vectors that it has made for each entity."""


@dataclass
class Plan:
    """What storing some entities would do."""

    stored: dict[str, Row]
    rows: list[Row] = field(default_factory=list)
    """Those to write, with the counts and the layers that they inherit, but as yet no vectors."""
    others: dict[str, Row] = field(default_factory=dict)
    """The rows of other ids that change with them."""
    moves: dict[str, str] = field(default_factory=dict)
    """For each id that a new entity takes, where the labels and redirects that named it are to lead."""
    outcomes: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Each id is added, changed, unchanged, kept_online or kept_foreign; and also encoded, if need be."""

    @property
    def earlier(self) -> dict[str, Vectors]:
        """The stored vectors, which may save encoding."""
        return {id_: row.vectors for id_, row in self.stored.items() if not row.damaged}


@dataclass
class Writer:
    """It writes the entities of one source."""

    store: Store
    installed: InstalledModel
    source: str = ONLINE
    overwrite: bool = False
    """Whether a job may take back the ids that were registered, deleted or merged away online."""
    claim: Claim = field(default_factory=Claim)
    """The other sources whose ids a job may write."""
    departing: frozenset[str] = frozenset()
    """The `survivors` of merges that this job is about to remove."""

    def plan(self, snapshot: Snapshot, entities: Sequence[Entity]) -> Plan:
        """Decide what storing these entities would do."""
        plan = Plan(snapshot.get(entity.id for entity in entities))
        encoder = self.installed.encoder(snapshot)
        earlier = plan.earlier
        for entity in entities:
            check_entity_id(entity.id)
            held = plan.stored.get(entity.id)
            row: Row | None
            if held and held.source == ONLINE != self.source and not self.overwrite:
                row = self._merged_away(snapshot, plan, entity, held) if held.redirect else None
                outcome = "added" if row else "kept_online"
            elif held and self.claim.forbids(self.source, held.source):
                row = None
                outcome = "kept_foreign"
            elif held is None or held.entity is None:
                row = self._row(entity, held and self._inherited(snapshot, plan, entity, held))
                outcome = "added"
            else:
                row = self._row(entity, held)
                outcome = "unchanged" if _same(held, row) else "changed"
            plan.outcomes[outcome].append(entity.id)
            if row and outcome != "unchanged":
                plan.rows.append(row)
                if needs_encoding(encoder.reuse(row.with_labels().entity or entity, earlier.get(entity.id))):
                    plan.outcomes["encoded"].append(entity.id)
        return plan

    def _merged_away(self, snapshot: Snapshot, plan: Plan, entity: Entity, held: Row) -> Row | None:
        """Return the row of an id that a user has merged away, if it must now stand in for its survivor."""
        assert held.redirect is not None
        origin = held.redirect.source or self.source
        if origin == ONLINE or self.claim.forbids(self.source, origin):
            return None
        end = snapshot.redirect_ends([held.id])[held.id]
        survivor = plan.others.get(end) or snapshot.get([end]).get(end)
        if survivor and not survivor.redirect and end not in plan.stored:
            was_dropped = survivor.entity is None and survivor.source != ONLINE
            if was_dropped or end in self.departing:
                plan.others |= handed_over(survivor, entity, self.source)
                return plan.others.pop(entity.id)
        if held.redirect.dropped or held.redirect.source != self.source:
            plan.others |= still_listed(held, entity, self.source, None if end in plan.stored else survivor)
        return None

    def _inherited(self, snapshot: Snapshot, plan: Plan, entity: Entity, held: Row) -> Row | None:
        """Return the row whose layers a new entity takes on. What was another entity's is moved away."""
        if held.redirect and self.source == ONLINE:
            plan.moves |= snapshot.redirect_ends([held.id])
        elif (
            held.is_waiting
            and not self.claim.is_former(held.source)
            and is_stranger(entity, self.source, held)
        ):
            aside = set_aside(snapshot, held)
            plan.others[aside.id] = aside
            plan.moves[held.id] = aside.id
            return None
        return held

    def _row(self, entity: Entity, held: Row | None) -> Row:
        """An import goes under the edits. A registration replaces them too, and keeps only the labels."""
        if held is None:
            return Row(entity.id, self.source, entity)
        layers = held.layered if self.source != ONLINE else Layers(taught=held.layered.taught)
        earlier = held.entity if self.source == ONLINE else layers.imported
        if earlier:
            # Links that were counted under an earlier name of the source must not count twice.
            kept = {
                name: counts
                for name, counts in earlier.counts.items()
                if not (entity.counts and self.claim.is_former(name))
            }
            entity = entity.model_copy(update={"counts": kept | entity.counts})
        return Row(entity.id, self.source, None, layers=layers).with_layers(imported=entity)

    def encode(self, entities: Sequence[Entity]) -> Encoded:
        """Encode entities ahead of `put`, so that several small writes can share one batch."""
        snapshot = self.store.snapshot()
        plan = self.plan(snapshot, entities)
        rows = self.installed.encoder(snapshot).encode_rows(plan.rows, plan.earlier)
        return {snapshot.model_id: {row.id: row.vectors for row in rows}}

    def put(
        self, entities: Sequence[Entity], guard: Guard | None = None, encoded: Encoded | None = None
    ) -> tuple[int, Plan]:
        """Store entities with distinct ids in one commit, and return its version and what it did."""
        by_model = encoded or {}  # This outlives a lost race, so that no model encodes an entity twice.
        plans = []

        def change(snapshot: Snapshot) -> Change:
            plan = self.plan(snapshot, entities)
            plans.append(plan)
            replaces_redirect = any(
                plan.stored[row.id].redirect for row in plan.rows if row.id in plan.stored
            )
            if plan.others or plan.moves or (replaces_redirect and snapshot.labelled_parts):
                pending = repointed(snapshot, plan.moves) | plan.others | {row.id: row for row in plan.rows}
                return to_change(snapshot, self.installed, with_labels_in_place(snapshot, pending))
            vectors = by_model.setdefault(snapshot.model_id, {})
            rows = self.installed.encoder(snapshot).encode_rows(plan.rows, plan.earlier | vectors)
            vectors.update((row.id, row.vectors) for row in rows)
            return Change(rows)

        version = write(self.store, change, guard, self.source)
        aside = {old: new for old, new in plans[-1].moves.items() if plans[-1].stored[old].is_waiting}
        warnings = [
            f"{old!r} is now another entity. The former one's edits and labels wait under the id {new!r}."
            for old, new in aside.items()
        ]
        warn_of_each(warnings, "So do those of %d more.")
        return version, plans[-1]


def distinct(entities: Sequence[Entity]) -> list[Entity]:
    """Return a request's entities without repeats."""
    first: dict[str, int] = {}
    for index, entity in enumerate(entities):
        check_entity_id(entity.id)  # Here too, since the request may share its batch with others.
        if entities[first.setdefault(entity.id, index)] != entity:
            raise InputError(
                f"entities[{first[entity.id]}] and entities[{index}] differ but have the same id "
                f"{entity.id!r}. Remove one or change its id."
            )
    return [entities[index] for index in first.values()]


def _same(held: Row, row: Row) -> bool:
    if held.damaged or (held.source, held.layered) != (row.source, row.layered):
        return False
    # Python holds 1 and True to be equal; JSON does not.
    entities = filter(None, (held.layered.imported, row.layered.imported))
    return len({json.dumps(entity.attributes, sort_keys=True) for entity in entities}) == 1


def delete(store: Store, installed: InstalledModel, entity_id: str, guard: Guard | None = None) -> int:
    """Replace an entity or a redirect with a mark that keeps jobs from adding it again, or raise KeyError."""

    def change(snapshot: Snapshot) -> Change:
        row = snapshot.get([entity_id]).get(entity_id)
        if row is None or not (row.entity or row.redirect):
            raise KeyError(entity_id)
        pending = with_labels_in_place(snapshot, deleted(snapshot, row))
        return with_neighbours(snapshot, to_change(snapshot, installed, pending))

    return write(store, change, guard, ONLINE)


def remove(store: Store, source: str, ids: Sequence[str]) -> int:
    """Remove those of these ids that still belong to this source. Only edits and labels leave a trace.

    An entity into which one of another source was merged stays, under that one's id.
    """
    installed = InstalledModel(store)

    def change(snapshot: Snapshot) -> Change:
        due = snapshot.still_from(source, ids)
        handed = Pending()
        for survivor in snapshot.get(survivors(snapshot, due)).values():
            if survivor.entity:
                handed |= handed_to_other_source(snapshot, survivor)
        kept = to_change(snapshot, installed, with_labels_in_place(snapshot, handed))
        gone = [id_ for id_ in due if id_ not in handed]
        waiting = {
            row.id: row.with_layers(imported=None, former_names=row.name_hashes) if row.entity else row
            for row in layered(snapshot, gone)
        }
        return Change([*kept.rows, *waiting.values()], [id_ for id_ in gone if id_ not in waiting])

    return write(store, change, source=source)


def layered(snapshot: Snapshot, ids: Sequence[str]) -> list[Row]:
    """Return the rows of those of these ids that have edits or labels."""
    return [row for rows in rows_in_batches(snapshot, ids) for row in rows if row.layers]


def rows_in_batches(snapshot: Snapshot, ids: Sequence[str]) -> Iterator[list[Row]]:
    """Yield the rows of these ids, as many at a time as fit in memory."""
    for start in range(0, len(ids), ROWS_IN_COMMIT):
        yield list(snapshot.get(ids[start : start + ROWS_IN_COMMIT]).values())


def write(store: Store, change: ChangePlan, guard: Guard | None = None, source: str | None = None) -> int:
    """Commit a change of this source, and keep the tail short. Returns the version, for `rollback`.

    An online write that changes nothing gets an empty version, so that it never names another's write.
    """
    seen = []

    def plan(snapshot: Snapshot) -> Change | Iterable[Change]:
        if guard:
            guard(snapshot)
        seen.append(snapshot.version)
        return change(snapshot)

    upgrade_labels(store)
    version = store.write(plan, source)
    if version == seen[-1]:
        return store.empty_version() if source == ONLINE else version
    try:
        (store.upkeep or keep_up)(store)
    except OSError as error:  # The write is safe, and the next one compacts again.
        log.warning("Could not compact %s: %s", store.path, error)
    return version
