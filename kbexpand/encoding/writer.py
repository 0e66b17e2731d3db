"""Writing entities into a store: who may replace what, and what needs encoding."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kbexpand.encoding.row_encoder import RowEncoder, needs_encoding
from kbexpand.records import Entity, to_json
from kbexpand.store.rows import ONLINE, Row, Vectors
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store
from kbexpand.store.upkeep import compact

OUTCOMES = ("added", "changed", "unchanged", "kept_online", "encoded")
"""What a write counts. Each entity is one of the first four; `encoded` is those that an encoder read."""


@dataclass
class Plan:
    entities: list[Entity]
    """Those to write, with the counts that they inherit."""
    earlier: dict[str, Vectors]
    outcomes: dict[str, str]


@dataclass
class Writer:
    store: Store
    encoder: RowEncoder
    source: str = ONLINE
    overwrite: bool = False
    """Whether a job may replace online edits and deletions."""

    def plan(self, snapshot: Snapshot, entities: Sequence[Entity]) -> Plan:
        stored = snapshot.get(entity.id for entity in entities)
        plan = Plan([], {id_: row.vectors for id_, row in stored.items()}, {})
        for entity in entities:
            row = stored.get(entity.id)
            if row and row.source == ONLINE != self.source and not self.overwrite:
                outcome = "kept_online"
            elif row is None or row.entity is None:
                outcome = "added"
            else:
                entity = entity.model_copy(update={"counts": row.entity.counts | entity.counts})
                same = row.source == self.source and to_json(row.entity) == to_json(entity)
                outcome = "unchanged" if same else "changed"
            plan.outcomes[entity.id] = outcome
            if outcome in ("added", "changed"):
                plan.entities.append(entity)
        return plan

    def tally(self, plan: Plan) -> Counter[str]:
        encoded = sum(needs_encoding(self.encoder.reuse(e, plan.earlier.get(e.id))) for e in plan.entities)
        return Counter(plan.outcomes.values()) + Counter(encoded=encoded)

    def put(self, entities: Sequence[Entity]) -> tuple[int, Counter[str]]:
        """Store entities with distinct ids in one commit. Returns the version and the `OUTCOMES`."""
        encoded: dict[str, Vectors] = {}  # Outlives a lost race, so that nothing is encoded twice.
        tallies = []

        def change(snapshot: Snapshot) -> Change:
            plan = self.plan(snapshot, entities)
            tallies.append(self.tally(plan))
            vectors = self.encoder.encode(plan.entities, plan.earlier | encoded)
            encoded.update(zip((entity.id for entity in plan.entities), vectors, strict=True))
            return Change([Row(e.id, self.source, e, encoded[e.id]) for e in plan.entities])

        return self._write(change), tallies[-1]

    def delete(self, entity_id: str) -> int | None:
        """Replace an entity with a mark that keeps jobs from adding it again. None if the id is unknown."""
        if not self.store.snapshot().locate([entity_id]):
            return None

        def change(snapshot: Snapshot) -> Change:
            row = snapshot.get([entity_id]).get(entity_id)
            return Change([Row(entity_id, ONLINE, None)] if row and row.entity else [])

        return self._write(change)

    def remove(self, ids: Sequence[str]) -> int:
        """Remove those of these ids that still belong to this writer's source."""

        def change(snapshot: Snapshot) -> Change:
            cards = snapshot.cards(snapshot.locate(ids).values()).values()
            return Change(removed=[card.id for card in cards if card.source == self.source])

        return self._write(change)

    def _write(self, change: Callable[[Snapshot], Change]) -> int:
        compact(self.store)  # Before the write, so that its failure cannot hide a write that succeeded.
        return self.store.write(change)
