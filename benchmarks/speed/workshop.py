"""The data and knowledge bases that the groups share. Each is made on first use, and kept."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kbexpand import Document
from kbexpand.files.folders import whole_folder
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.sources.files import read_records
from recipes.knowledge_bases import Cache

Ratios = Iterator[tuple[str, float, float]]
NEWS = ("msnbc", "aquaint", "ace2004")


def seconds(call: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


@dataclass(frozen=True)
class Workshop:
    data: Path
    folder: Path

    @cached_property
    def knowledge_bases(self) -> Cache:
        """Those of the benchmarks of accuracy."""
        return Cache(self.data, self.folder / "kbs")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)

    @contextmanager
    def copy_of(self, kb: Path) -> Iterator[Path]:
        def copy(source: str, target: str) -> None:  # Lance rewrites only its small files.
            (os.link if Path(source).stat().st_size > 2**16 else shutil.copy)(source, target)

        with self.scratch() as folder:
            yield shutil.copytree(kb, folder / "kb", copy_function=copy)

    def documents(self, *names: str) -> list[Document]:
        """Return these news sets, without their lists of candidates."""
        paths = [self.data / "news" / f"{name}.jsonl" for name in names]
        documents = [document for _, document in read_records(Document, paths)]
        for document in documents:
            for mention in document.mentions or ():
                mention.candidates = None
        return documents

    def tiny_base(self) -> Path:
        """One random layer of width 64, on the English base's vocabulary."""
        path = self.folder / "tiny"
        if not path.exists():
            import torch
            import transformers

            torch.manual_seed(0)
            shape = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1}
            with whole_folder(path) as draft:
                transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **shape)).save_pretrained(
                    draft
                )
                transformers.AutoTokenizer.from_pretrained(ENGLISH_BASE).save_pretrained(draft)
        return path
