"""What an import takes out of a knowledge base, once its entities are in."""

from collections import defaultdict
from dataclasses import dataclass, replace

from kbexpand.kb.incoming import Incoming, current_rows
from kbexpand.kb.regrouping import Regrouped
from kbexpand.kb.renames import redirect, renamed, unwritten
from kbexpand.kb.writer import remove, write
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
        redirect(store, incoming, self.spare | self.moved)
        snapshot = store.snapshot()
        by_source = defaultdict(list)
        for id_, address in snapshot.locate(self.removed).items():
            by_source[snapshot.fact(address, "source")].append(id_)
        for source in filter(incoming.is_own, by_source):
            remove(store, source, by_source[source])
        if incoming.claim.former:
            _adopt_traces(store, incoming)


def departures(incoming: Incoming, snapshot: Snapshot, groups: Regrouped, sync: bool) -> Departures:
    """Work out what is to go. Without `sync`, ids are only redirected."""
    stale = incoming.stale(snapshot) if sync or incoming.corpus.is_wikipedia else []
    moved = unwritten(snapshot, incoming, renamed(incoming, snapshot, stale) | groups.joined)
    removed = [id_ for id_ in stale if sync and id_ not in moved]
    return Departures(removed, moved, groups.spare)


def _adopt_traces(store: Store, incoming: Incoming) -> None:
    """Give the source the redirects and waiting edits of its former names, so that their ids can return."""

    def is_former(source: str) -> bool:
        return source != incoming.source and incoming.is_own(source)

    def change(snapshot: Snapshot) -> Change:
        rows = current_rows(snapshot, "id", "source", "deleted")
        traces = rows.filter(rows["deleted"]).to_pylist()
        due = snapshot.get(trace["id"] for trace in traces if is_former(trace["source"]))
        return Change([replace(row, source=incoming.source) for row in due.values()])

    write(store, change, source=incoming.source)
