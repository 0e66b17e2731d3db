"""Putting a model into a knowledge base, new or existing."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kbexpand.files.locks import locked
from kbexpand.files.s3 import AnyPath, S3Path, any_path, on_this_machine
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.migrations.name_embeddings import complete_embeddings
from kbexpand.model.base import Model
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.model.storage import MODEL, load_model, save_model
from kbexpand.records.errors import InputError
from kbexpand.store.creation import create
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import KB, Store
from kbexpand.store.table import MODEL_KEY, open_table

_AWAITS_BASE = "awaits_base"
"""A key of `kb.json`, from a creation that named no model until the first write."""


def install(kb: AnyPath, model: str, dry_run: bool = False) -> None:
    """Create `kb` with this model, or switch `kb` to it if it makes the same rows or `kb` has no base yet."""
    KB.check_target(kb)
    with model_folder(model) as folder:
        manifest = MODEL.read(folder)
        width = load_model(folder).config.shape.width
        if not KB.holds(kb):
            create(kb, folder, manifest["id"], width)
        store = Store(kb)
        if awaits_base(store) and width == store.last.width:
            if dry_run:
                return
            _settle(store, folder)
        if store.fingerprint != manifest["fingerprint"]:
            raise InputError(
                f"the rows of {kb} come from another model than {model}, or from an earlier release's form "
                "of it, and two models' rows cannot mix. Leave out --model to keep the model that it has, "
                f"or move to this one with `kbexpand reencode --kb {kb} --model {model} --out NEW_KB`."
            )
        if not dry_run and open_table(kb).config()[MODEL_KEY] != manifest["id"]:
            store.install_model(folder, manifest["id"])


def create_with(kb: AnyPath, model: str) -> bool:
    """Create `kb` with this model. Return False if another process has just created it with another."""
    with model_folder(model) as folder:
        manifest = MODEL.read(folder)
        create(kb, folder, manifest["id"], load_model(folder).config.shape.width)
    return KB.read(kb)["fingerprint"] == manifest["fingerprint"]


def create_awaiting_base(kb: AnyPath) -> None:
    """Create a knowledge base whose first write chooses its base. Until then it has the English one."""
    if create_with(kb, ENGLISH_BASE):
        KB.write(kb, **KB.read(kb) | {_AWAITS_BASE: True})


def awaits_base(store: Store) -> bool:
    """Return whether the base is yet to be chosen. Once there are rows, this asks nothing of the storage."""
    return not store.last.fragments and _AWAITS_BASE in KB.read(store.path) and not store.snapshot().fragments


def settle_base(store: Store, base: str) -> bool:
    """Give this base to a knowledge base that awaits one. Return False if another process was first."""
    if MODEL.read(store.model_folder(store.snapshot().model_id))["config"]["base"] == base:
        return _settle(store, None)
    with model_folder(base) as folder:
        return _settle(store, folder)


def _settle(store: Store, model: Path | None) -> bool:
    """No row is written while the manifest says to wait, so after a kill the next writer chooses afresh."""
    with locked(
        store.path / "locks" / "base", f"Waiting for another process to choose a base for {store.path}."
    ):
        manifest = KB.read(store.path)
        if not manifest.pop(_AWAITS_BASE, False):
            return False
        if model:
            store.install_model(model, MODEL.read(model)["id"])
        installed = MODEL.read(store.model_folder(store.snapshot().model_id))
        KB.write(store.path, **manifest | {"fingerprint": installed["fingerprint"]})
    return True


class InstalledModel:
    """The model that a version names, on a GPU if there is one. It is loaded again when that changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loading = threading.Lock()
        self._loaded: tuple[str, RowEncoder] | None = None

    def model(self, snapshot: Snapshot, trainable: bool = False) -> Model:
        """Return the model for linking against this version, all of whose names then have their embeddings.

        Unless it is to be `trainable`, it is in the form that links fastest.
        """
        encoder = self.encoder(snapshot)
        complete_embeddings(snapshot, self._store.local, encoder.encode_texts)
        return encoder.model if trainable else encoder.inference.for_linking

    def encoder(self, snapshot: Snapshot) -> RowEncoder:
        """Return what makes the rows of this version."""
        with self._loading:
            if self._loaded is None or self._loaded[0] != snapshot.model_id:
                model = load_model(self._store.model_folder(snapshot.model_id)).use_best_device()
                self._loaded = snapshot.model_id, RowEncoder(model)
            return self._loaded[1]


@contextmanager
def model_folder(model: str) -> Iterator[Path]:
    """Give a trained model's folder on this machine, or that of an untrained model made from a base."""
    path = any_path(model)
    is_path = isinstance(path, S3Path) or path.exists() or model.startswith(("/", "."))
    if is_path and not (path / "config.json").is_file():
        with on_this_machine(MODEL.content(path)) as folder:
            yield folder
        return
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        save_model(untrained_model(model), Path(scratch))
        yield Path(scratch)
