"""Putting a model into a knowledge base, new or existing."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kbexpand.errors import InputError
from kbexpand.model.model import Model
from kbexpand.model.storage import MODEL, load_model, save_model
from kbexpand.store.store import KB, Store


def install(kb: Path, model: str, dry_run: bool = False) -> None:
    """Create `kb` with this model, or switch `kb` to it if it makes the same rows."""
    KB.check_target(kb)
    with model_folder(model) as folder:
        manifest = MODEL.read(folder)
        width = load_model(folder).config.shape.width
        if not KB.holds(kb):
            Store.create(kb, folder, manifest["id"], manifest["fingerprint"], width)
        store = Store(kb)
        if store.fingerprint != manifest["fingerprint"]:
            raise InputError(
                f"the rows of {kb} come from another model than {model}, and two models' rows cannot mix. "
                "Leave out --model to keep the KB's own. To change models, reencode: expand the corpus into "
                "a new --kb."
            )
        if store.snapshot().model_id != manifest["id"] and not dry_run:
            store.install_model(folder, manifest["id"])


@contextmanager
def model_folder(model: str) -> Iterator[Path]:
    """A trained model's folder, or an untrained model made from a base on the hub or on disk."""
    path = Path(model)
    local = path.exists() or model.startswith(("/", "."))
    if local and not (path / "config.json").is_file():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as folder:
        save_model(Model.untrained(model), Path(folder))
        yield Path(folder)
