"""Making an empty knowledge base."""

import json
from contextlib import suppress
from pathlib import Path

import lance
from lance.commit import CommitConflictError

from kbexpand.files.folders import whole_folder
from kbexpand.files.s3 import AnyPath, S3Path, require_conditional_puts
from kbexpand.records.errors import Damaged, storage_errors
from kbexpand.store.rows import schema
from kbexpand.store.store import KB, copy_model, share_public_base
from kbexpand.store.table import MODEL_KEY, TABLE, open_table, storage_options


def create(path: AnyPath, model: Path, model_id: str, width: int) -> None:
    """Make an empty knowledge base. Of processes that do so at once, all find it, with the model of one."""
    KB.check_target(path)
    if isinstance(path, S3Path):
        _fill(path, model, model_id, width)
        return
    with whole_folder(path) as draft:
        _fill(draft, model, model_id, width)
    share_public_base(path / "models" / open_table(path).config()[MODEL_KEY])


def _fill(path: AnyPath, model: Path, model_id: str, width: int) -> None:
    require_conditional_puts(path / TABLE)
    copy_model(model, path / "models" / model_id)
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
            with suppress(CommitConflictError):
                dataset.update_config({MODEL_KEY: model_id})
            dataset = open_table(path)
    installed = json.loads((path / "models" / dataset.config()[MODEL_KEY] / "model.json").read_bytes())
    KB.write(path, fingerprint=installed["fingerprint"])
