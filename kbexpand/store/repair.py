"""Setting torn manifests aside, and rebuilding what is derived from the table."""

import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from kbexpand.files.folders import whole_file
from kbexpand.files.s3 import AnyPath, files_under
from kbexpand.records.errors import Damaged
from kbexpand.store.store import KB, Store
from kbexpand.store.table import REPAIR_KEY, VERSIONS, open_table, version_of
from kbexpand.store.upkeep import keep_up
from kbexpand.store.verify import faults


def repair(kb: AnyPath) -> Iterator[str]:
    """Mend what can be mended, and describe each thing that is done. No row is changed."""
    KB.read(kb)
    manifests = {version_of(name): name for name in files_under(kb / VERSIONS) if name.endswith(".manifest")}
    torn = sorted(version for version, name in manifests.items() if _is_torn(kb / VERSIONS / name, version))
    if len(torn) == len(manifests):
        raise Damaged(f"no manifest in {kb / VERSIONS} can be read. Restore {kb} from a copy.")
    newest_whole = max(manifests.keys() - torn)
    for version in torn:
        manifest = kb / VERSIONS / manifests[version]
        aside = kb / f"torn-{version}.manifest"
        whole_file(aside, manifest.read_bytes())
        manifest.unlink()
        loss = "Its write is lost: send it again." if version > newest_whole else "No row is lost."
        yield f"The manifest of version {version} was torn, and is now {aside}. {loss}"
    store = Store(kb)
    damaged = {fault.shard for fault in faults(store) if fault.shard}
    store.shards.remove(damaged)
    if torn or damaged:
        # A reader may hold a lost version, whose number Lance gives again. So the table goes past it.
        for _ in range(max([newest_whole, *torn]) - newest_whole + 1):
            store.configure({REPAIR_KEY: uuid.uuid4().hex})
    store.snapshot()
    keep_up(store)
    for folder in sorted(damaged):
        yield f"Rebuilt the shard {folder.name}."


def _is_torn(manifest: AnyPath, version: int) -> bool:
    """Judged on a copy, so that a storage that fails to answer is not taken for damage."""
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        Path(scratch, VERSIONS).mkdir(parents=True)
        Path(scratch, VERSIONS, manifest.name).write_bytes(manifest.read_bytes())
        try:
            open_table(Path(scratch), version)
        except Damaged:
            return True
    return False
