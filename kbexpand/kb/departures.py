"""What an import takes out of a knowledge base, once its entities are in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.kb.incoming import Incoming, current_rows
from kbexpand.kb.regrouping import Regrouped
from kbexpand.kb.renames import redirect, renamed, unwritten
from kbexpand.kb.writer import remove, write
from kbexpand.store.replay import ROWS_IN_COMMIT
from kbexpand.store.rows import Redirect
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import Change, Store


@dataclass(frozen=True)
class Departures:
    """The ids that are to be removed, and those that are to lead to another entity."""

    removed: list[str]
    moved: dict[str, Redirect]
    spare: dict[str, Redirect]
    """Redirects from ids that were never an entity's, which are not reported."""

    def write(self, store: Store, incoming: Incoming) -> None:
        """Carry them out. An id that another source has written since is left alone."""
        if incoming.claim.former:
            _adopt(store, incoming)
        redirect(store, incoming, self.spare | self.moved)
        remove(store, incoming.source, self.removed)


def departures(incoming: Incoming, snapshot: Snapshot, groups: Regrouped, sync: bool) -> Departures:
    """Work out what is to go. Without `sync`, ids are only redirected."""
    stale = incoming.stale(snapshot) if sync or incoming.corpus.is_wikipedia else []
    moved = unwritten(snapshot, incoming, renamed(incoming, snapshot, stale) | groups.joined)
    removed = [id_ for id_ in stale if sync and id_ not in moved]
    return Departures(removed, moved, groups.spare)


def _adopt(store: Store, incoming: Incoming) -> None:
    """Give the source all that is left under its former names, redirects and waiting edits too."""

    def is_former(source: str) -> bool:
        return source != incoming.source and incoming.is_own(source)

    def changes(snapshot: Snapshot) -> Iterator[Change]:
        rows = current_rows(snapshot, "id", "source")
        former = pa.array(filter(is_former, rows["source"].unique().to_pylist()), pa.string())
        left = rows["id"].filter(pc.is_in(rows["source"], former)).to_pylist()
        for start in range(0, len(left), ROWS_IN_COMMIT):
            some = snapshot.get(left[start : start + ROWS_IN_COMMIT]).values()
            yield Change([replace(row, source=incoming.source) for row in some])

    write(store, changes, source=incoming.source)
