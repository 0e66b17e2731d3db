"""The commands that look after a knowledge base, with no Ray. Each docstring is its command's help."""

import json
import logging
import sys
import time
from argparse import Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING

from kbexpand.cli.printing import show, show_table, write_data
from kbexpand.records.core import to_json
from kbexpand.records.errors import InputError
from kbexpand.records.importing import lasting_imports
from kbexpand.records.unfinished import begun

if TYPE_CHECKING:
    from kbexpand.store.store import Store

log = logging.getLogger(__name__)

_PAGE = 10_000


def _store(options: Namespace) -> "Store":
    with lasting_imports():
        from kbexpand.store.store import Store

    return Store(options.kb)


def info(options: Namespace) -> None:
    """Describe a knowledge base, and estimate the precision of its links if `review` has sampled any."""
    with lasting_imports():
        from kbexpand.kb.describing import describe_kb

    store = _store(options)
    if store.last.labels_with("sampled"):  # Only the estimate needs the model, which takes seconds to load.
        from kbexpand.kb.engine import Engine

        described = Engine(store).info(store.last)
    else:
        described = describe_kb(store, store.last)
    show(described, options.json)
    if described["model"]["newer_default"]:
        log.warning(
            "This release has a newer default model than the one that this model was trained from. "
            "Train again, or move to the default with `kbexpand reencode --kb %s --model %s --out NEW_KB`.",
            options.kb,
            described["model"]["base"],
        )


def verify(options: Namespace) -> int:
    """Check every row, index and weight of a knowledge base. Exits 1 if any is damaged."""
    with lasting_imports():
        from kbexpand.model.manifest import model_faults
        from kbexpand.store.verify import faults

    snapshot = (store := _store(options)).last
    found = [*model_faults(store.model_folder(snapshot.model_id)), *(f.message for f in faults(store))]
    print("\n".join(found) or f"ok: {len(snapshot):,} entities at version {snapshot.version}")
    return 1 if found else 0


def repair(options: Namespace) -> int:
    """Set torn manifests aside and rebuild damaged indexes, then verify. It changes no row."""
    from kbexpand.store.repair import repair
    from kbexpand.store.store import KB

    KB.read(options.kb)
    with begun("the repair"):
        for action in repair(options.kb):
            print(action, flush=True)
        return verify(options)


def backup(options: Namespace) -> None:
    """Copy the newest version of a knowledge base to a new path, and verify it. Writers may go on."""
    with lasting_imports():
        from kbexpand.kb.backup import back_up

    copied = back_up(_store(options), options.out)
    show({"backup": str(options.out), "entities": len(copied), "version": copied.version}, options.json)


def compact(options: Namespace) -> None:
    """Rewrite the files that hold replaced, deleted or forgotten rows, and remove old versions."""
    with lasting_imports():
        from kbexpand.store.upkeep import compact_fully

    store = _store(options)
    with begun("the compaction"):
        figures = compact_fully(store)
    show(figures, options.json)


def versions(options: Namespace) -> None:
    """List the newest versions, and what each changed."""
    with lasting_imports():
        from kbexpand.store.changes import versions

    listed = list(versions(_store(options), options.limit))
    if options.json:
        print(*map(json.dumps, listed), sep="\n")
    else:
        fullest = max(listed, key=len)  # Only a version that wrote labels counts them.
        heads = list(fullest)
        rows = [version | {"sources": ", ".join(version["sources"])} for version in listed]
        show_table(heads, [[row.get(head, 0) for head in heads] for row in rows])


def changes(options: Namespace) -> None:
    """Print the ids that were added, changed, merged and removed since a version, as JSON Lines."""
    with lasting_imports():
        from kbexpand.store.changes import Feed

    store, feed, cursor = _store(options), Feed(), None
    since, history = options.since, options.history
    while True:
        page = feed.page(store.snapshot(), since, _PAGE, cursor, history)
        for change in page["changes"]:
            print(json.dumps(change | {"kb_version": page["kb_version"], "history": page["history"]}))
        cursor = page["next"]
        if not cursor:
            if not options.follow:
                return
            since, history = page["kb_version"], page["history"]
            sys.stdout.flush()
            time.sleep(1)


def rollback(options: Namespace) -> None:
    """Undo the changes of a version, or of a range, whole and by a new commit. Later writes stay."""
    from kbexpand.kb.rollback import roll_back

    store, last = _store(options), options.last or options.first
    undone = roll_back(store, options.first, last, options.source, options.dry_run)
    figures = {"undone": undone.written, "left_alone": 0, "version": undone.version}
    show(figures | ({"dry_run": True} if options.dry_run else {}), options.json)


def export(options: Namespace) -> None:
    """Print every entity as JSON Lines, which `ingest records` reads back; or the labels, or the edits."""
    with lasting_imports():
        from kbexpand.store.history import holding

    snapshot = _store(options).last
    held = snapshot.entities("source")["source"].unique().to_pylist()
    if options.labels and options.sources:
        raise InputError("labels have no source. Leave out --source.")
    if unknown := sorted(set(options.sources) - set(held)):
        raise InputError(
            f"--source: no entity is from {unknown[0]!r}. The sources are: {', '.join(sorted(held))}."
        )
    rows = (row for row in snapshot.scan() if not options.sources or row.source in options.sources)
    lines: Iterable[str] = (to_json(row.entity) for row in rows if row.entity)
    if options.labels:
        from kbexpand.kb.describing import label_ids, read_labels

        ids = label_ids(snapshot)
        pages = (read_labels(snapshot, ids[at : at + _PAGE]) for at in range(0, len(ids), _PAGE))
        lines = (label.model_dump_json(exclude_unset=True) for page in pages for label in page)
    elif options.edits:
        from kbexpand.kb.describing import describe_edits

        edited = (row for row in rows if row.layers and row.layers.is_edited)
        lines = (json.dumps(describe_edits(row), ensure_ascii=False) for row in edited)
    with holding(snapshot.dataset):
        for line in lines:
            write_data(line.encode() + b"\n")
    log.info("Exported version %s", snapshot.version)
