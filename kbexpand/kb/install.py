"""Putting a model into a knowledge base, new or existing."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kbexpand.files.s3 import AnyPath, S3Path, any_path, copy_tree
from kbexpand.kb.row_encoder import RowEncoder
from kbexpand.model.model import Model
from kbexpand.model.storage import MODEL, load_model, save_model
from kbexpand.records.errors import InputError
from kbexpand.store.creation import create, install_model
from kbexpand.store.late_embeddings import complete_embeddings
from kbexpand.store.snapshot import Snapshot
from kbexpand.store.store import KB, Store
from kbexpand.store.table import MODEL_KEY, open_table


def install(kb: AnyPath, model: str, dry_run: bool = False) -> None:
    """Create `kb` with this model, or switch `kb` to it if it makes the same rows."""
    KB.check_target(kb)
    with model_folder(model) as folder:
        manifest = MODEL.read(folder)
        width = load_model(folder).config.shape.width
        if not KB.holds(kb):
            create(kb, folder, manifest["id"], width)
        store = Store(kb)
        if store.fingerprint != manifest["fingerprint"]:
            raise InputError(
                f"the rows of {kb} come from another model than {model}, and two models' rows cannot mix. "
                "Leave out --model to keep the KB's own, or copy the KB with `kbexpand reencode`."
            )
        if not dry_run and open_table(kb).config()[MODEL_KEY] != manifest["id"]:
            install_model(store, folder, manifest["id"])


class InstalledModel:
    """The model that a version names, on a GPU if there is one. It is loaded again when that changes."""

    def __init__(self, store: Store) -> None:
        self._store, self._loading = store, threading.Lock()
        self._loaded: tuple[str, RowEncoder] | None = None

    def model(self, snapshot: Snapshot, trainable: bool = False) -> Model:
        """For linking against this version, all of whose names then have their embeddings.

        Unless it is to be `trainable`, it is in the form that links fastest.
        """
        encoder = self.encoder(snapshot)
        complete_embeddings(snapshot, self._store.local, encoder.encode_texts)
        return encoder.model if trainable else encoder.inference.for_linking

    def encoder(self, snapshot: Snapshot) -> RowEncoder:
        with self._loading:
            if self._loaded is None or self._loaded[0] != snapshot.model_id:
                model = load_model(self._store.model_folder(snapshot.model_id)).use_best_device()
                self._loaded = snapshot.model_id, RowEncoder(model)
            return self._loaded[1]


@contextmanager
def model_folder(model: str) -> Iterator[Path]:
    """A trained model's folder on this machine, or an untrained model made from a base on the hub or disk."""
    path = any_path(model)
    stored = isinstance(path, S3Path) or path.exists() or model.startswith(("/", "."))
    content = MODEL.content(path) if stored and not (path / "config.json").is_file() else None
    if isinstance(content, Path):
        yield content
        return
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as folder:
        if content:
            copy_tree(content, Path(folder))
        else:
            save_model(Model.untrained(model), Path(folder))
        yield Path(folder)
