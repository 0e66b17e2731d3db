"""The commands that look after a knowledge base. They need no Ray, and most need no torch."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from json import dumps
from typing import TYPE_CHECKING

from kbexpand.cli.flags import Count, DryRun, Json, KbPath, Stored, Version
from kbexpand.cli.printing import show, show_table, write_data
from kbexpand.files.s3 import AnyPath
from kbexpand.records.core import to_json
from kbexpand.records.errors import InputError, begun
from kbexpand.records.importing import lasting_imports

if TYPE_CHECKING:
    from kbexpand.store.snapshot import Snapshot
    from kbexpand.store.store import Store

log = logging.getLogger(__name__)

_PAGE = 10_000


def _open_store(kb: AnyPath) -> "Store":
    with lasting_imports():
        from kbexpand.store.store import Store

    return Store(kb)


def info(*, kb: KbPath, json: Json = False) -> None:
    """Describe a knowledge base, and estimate the precision of its links if `review` has sampled any."""
    store = _open_store(kb)
    from kbexpand.kb.describing import describe_kb

    if store.last.labels_with("sampled"):  # Only the estimate needs the model, which takes seconds to load.
        from kbexpand.kb.engine import Engine

        described = Engine(store).info(store.last)
    else:
        described = describe_kb(store, store.last)
    show(described, json)
    if described["model"]["newer_default"]:
        log.warning(
            "This release has a newer default model than the one that this model was trained from. "
            "Train again, or move to the default with `kbexpand reencode --kb %s --model %s --out NEW_KB`.",
            kb,
            described["model"]["base"],
        )


def verify(*, kb: KbPath) -> int:
    """Check every row, index and weight of a knowledge base, and exit 1 if any is damaged."""
    store = _open_store(kb)
    from kbexpand.model.manifest import model_faults
    from kbexpand.store.verify import faults

    snapshot = store.last
    found = list(model_faults(store.model_folder(snapshot.model_id)))
    found += [fault.message for fault in faults(store)]
    print("\n".join(found) or f"ok: {len(snapshot):,} entities at version {snapshot.version}")
    return 1 if found else 0


def repair(*, kb: KbPath) -> int:
    """Set torn manifests aside and rebuild damaged indexes, and then verify. It changes no row."""
    from kbexpand.store.repair import repair
    from kbexpand.store.store import KB

    KB.read(kb)
    with begun("the repair"):
        for action in repair(kb):
            print(action, flush=True)
        return verify(kb=kb)


def backup(*, kb: KbPath, out: Stored, json: Json = False) -> None:
    """Copy the newest version of a knowledge base to a new path, and verify it. Writers may go on.

    Args:
        out: A new or empty folder.
    """
    store = _open_store(kb)
    from kbexpand.kb.backup import back_up

    copied = back_up(store, out)
    show({"backup": str(out), "entities": len(copied), "version": copied.version}, json)


def compact(*, kb: KbPath, json: Json = False) -> None:
    """Rewrite the files that hold replaced, deleted or forgotten rows, and remove old versions."""
    store = _open_store(kb)
    from kbexpand.store.upkeep import compact_fully

    with begun("the compaction"):
        figures = compact_fully(store)
    show(figures, json)


def versions(*, kb: KbPath, limit: Count = 20, json: Json = False) -> None:
    """List the newest versions, and what each changed.

    Args:
        limit: How many to list.
    """
    store = _open_store(kb)
    from kbexpand.store.changes import versions

    listed = list(versions(store, limit))
    if json:
        print(*map(dumps, listed), sep="\n")
        return
    fullest = max(listed, key=len)  # Only a version that wrote labels counts them.
    heads = list(fullest)
    rows = [version | {"sources": ", ".join(version["sources"])} for version in listed]
    show_table(heads, [[row.get(head, 0) for head in heads] for row in rows])


def changes(*, kb: KbPath, since: Version, history: str | None = None, follow: bool = False) -> None:
    """Print the ids that were added, changed, merged and removed since a version, as JSON Lines.

    Args:
        since: The last version that you have seen. With 0, every entity is listed.
        history: The `history` that was printed with that version, to notice a restore or a rebuild.
        follow: Go on printing changes as they come.
    """
    store = _open_store(kb)
    from kbexpand.store.changes import Feed

    feed = Feed()
    cursor = None
    while True:
        page = feed.page(store.snapshot(), since, _PAGE, cursor, history)
        for change in page["changes"]:
            print(dumps(change | {"kb_version": page["kb_version"], "history": page["history"]}))
        cursor = page["next"]
        if cursor:
            continue
        if not follow:
            return
        since = page["kb_version"]
        history = page["history"]
        sys.stdout.flush()
        time.sleep(1)


def rollback(
    version: Count,
    last: Count | None = None,
    /,
    *,
    kb: KbPath,
    source: str | None = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Undo the changes of a version, or of a range, whole and by a new commit. Later writes stay.

    Args:
        version: The version to undo, as `versions` lists it.
        last: Also undo every later version up to this one.
        source: Undo only this source's changes. Edits belong to the source `online`.
    """
    from kbexpand.kb.rollback import roll_back

    undone = roll_back(_open_store(kb), version, last or version, source, dry_run)
    figures = {"undone": undone.written, "left_alone": 0, "version": undone.version}
    show(figures | ({"dry_run": True} if dry_run else {}), json)


def export(*, kb: KbPath, source: tuple[str, ...] = (), labels: bool = False, edits: bool = False) -> None:
    """Print every entity as JSON Lines, which `expand` reads back.

    Args:
        source: Print only the entities of this source. It may be repeated.
        labels: Print the labels instead, as labelled documents.
        edits: Print the edits of each edited entity instead.
    """
    if labels and edits:
        raise InputError("--labels and --edits print different records. Give one of them.")
    if labels and source:
        raise InputError("labels have no source. Leave out --source.")
    snapshot = _open_store(kb).last
    from kbexpand.store.history import holding

    known = sorted(snapshot.entities("source")["source"].unique().to_pylist())
    for name in source:
        if name not in known:
            raise InputError(f"--source: no entity is from {name!r}. The sources are: {', '.join(known)}.")
    with holding(snapshot.dataset):
        for line in _label_lines(snapshot) if labels else _entity_lines(snapshot, source, edits):
            write_data(line.encode() + b"\n")
    log.info("Exported version %s", snapshot.version)


def _label_lines(snapshot: "Snapshot") -> Iterator[str]:
    from kbexpand.kb.describing import label_ids, read_labels

    ids = label_ids(snapshot)
    for start in range(0, len(ids), _PAGE):
        for label in read_labels(snapshot, ids[start : start + _PAGE]):
            yield label.model_dump_json(exclude_unset=True)


def _entity_lines(snapshot: "Snapshot", sources: Sequence[str], only_edits: bool) -> Iterator[str]:
    from kbexpand.kb.describing import describe_edits

    for row in snapshot.scan():
        if sources and row.source not in sources:
            continue
        if only_edits and row.layers and row.layers.is_edited:
            yield dumps(describe_edits(row), ensure_ascii=False)
        elif not only_edits and row.entity:
            yield to_json(row.entity)
