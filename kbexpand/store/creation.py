"""Making an empty knowledge base, and putting models into one."""

import json
from contextlib import suppress
from pathlib import Path

import lance

from kbexpand.files.folders import whole_folder
from kbexpand.files.s3 import AnyPath, S3Path, copy_tree, require_conditional_puts
from kbexpand.records.errors import Damaged, storage_errors
from kbexpand.store.rows import schema
from kbexpand.store.store import KB, Store
from kbexpand.store.table import MODEL_KEY, TABLE, open_table, storage_options

_MODEL_MANIFEST = "model.json"


def create(path: AnyPath, model: Path, model_id: str, width: int) -> None:
    """Of processes that do this at once, one's model is installed, and all find the same knowledge base."""
    KB.check_target(path)
    if isinstance(path, S3Path):
        _fill(path, model, model_id, width)
        return
    with whole_folder(path) as draft:
        _fill(draft, model, model_id, width)


def _fill(path: AnyPath, model: Path, model_id: str, width: int) -> None:
    require_conditional_puts(path / TABLE)
    _copy_model(model, path / "models" / model_id)
    settings = {"data_storage_version": "2.2", "storage_options": storage_options(path, uploading=True)}
    with storage_errors(path):
        # In S3, an earlier or a rival process may have taken either step.
        try:
            dataset = lance.write_dataset(schema(width).empty_table(), str(path / TABLE), **settings)
        except OSError as error:
            try:
                dataset = open_table(path)
            except Damaged:
                raise error from None
        while MODEL_KEY not in dataset.config():
            with suppress(lance.commit.CommitConflictError):
                dataset.update_config({MODEL_KEY: model_id})
            dataset = open_table(path)
    installed = path / "models" / dataset.config()[MODEL_KEY] / _MODEL_MANIFEST
    KB.write(path, fingerprint=json.loads(installed.read_bytes())["fingerprint"])


def install_model(store: Store, model: Path, model_id: str) -> None:
    """Switch to another model that makes the same rows."""
    _copy_model(model, store.path / "models" / model_id)
    store.configure({MODEL_KEY: model_id})


def _copy_model(model: Path, target: AnyPath) -> None:
    """Nothing reads the copy before a commit names it."""
    if isinstance(target, S3Path):
        copy_tree(model, target)
        return
    with whole_folder(target) as draft:
        copy_tree(model, draft)
