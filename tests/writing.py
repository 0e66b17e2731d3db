"""What the tests of writes share."""

from kbexpand import Entity
from kbexpand.kb.succession import survivors
from kbexpand.kb.writer import Writer, remove
from kbexpand.store.history import at_version, differences


def changed_nothing(kb, version):
    newest = kb._engine.store.snapshot().dataset
    return not differences(at_version(newest, version - 1), at_version(newest, version))


def imported(kb, names, source="shop", sync=False, **options):
    """Import entities as `expand` does, with no Ray. `names` has each id's name, or its fields."""
    store, installed = kb._engine.store, kb._engine.installed
    snapshot = store.snapshot()
    held = snapshot.still_from(source, snapshot.entities("id")["id"].to_pylist())
    stale = sorted(set(held) - set(names)) if sync else []
    entities = [
        Entity(id=id_, **({"name": given} if isinstance(given, str) else given))
        for id_, given in names.items()
    ]
    version, _ = Writer(store, installed, source, departing=survivors(snapshot, stale), **options).put(
        entities
    )
    return remove(store, source, stale) if stale else version
