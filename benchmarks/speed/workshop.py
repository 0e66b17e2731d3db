"""The data, corpora and knowledge bases that the groups share. Each is made on first use, and kept."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from kbexpand import Document, Entity
from kbexpand.files.folders import whole_folder
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.pipelines.joining import ENTITIES_PER_PART
from kbexpand.sources.corpus import CORPUS, Corpus, entity_table, write_part
from kbexpand.sources.files import read_records
from recipes.knowledge_bases import Cache
from rig.processes import PROGRAM

Ratios = Iterator[tuple[str, float, float]]
NEWS = ("msnbc", "aquaint", "ace2004")


def seconds(call: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began


def command(*arguments: object, precision: str = "") -> None:
    """Run `kbexpand` with this value of KBEXPAND_PRECISION."""
    environment = os.environ | {"KBEXPAND_PRECISION": precision}
    done = subprocess.run([*PROGRAM, *map(str, arguments)], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


@dataclass(frozen=True)
class Workshop:
    data: Path
    folder: Path

    @cached_property
    def gate(self) -> Cache:
        """The knowledge bases of the accuracy gate."""
        return Cache(self.data, self.folder / "gate")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        self.folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)

    @contextmanager
    def copy_of(self, kb: Path) -> Iterator[Path]:
        def copy(source: str, target: str) -> None:  # Lance rewrites only its small files.
            (os.link if Path(source).stat().st_size > 2**16 else shutil.copy)(source, target)

        with self.scratch() as folder:
            yield shutil.copytree(kb, folder / "kb", copy_function=copy)

    def documents(self, *names: str, candidates: bool = True) -> list[Document]:
        paths = [self.data / (f"{name}.jsonl" if "/" in name else f"news/{name}.jsonl") for name in names]
        documents = [document for _, document in read_records(Document, paths)]
        for mention in (m for document in documents for m in document.mentions or () if not candidates):
            mention.candidates = None
        return documents

    def corpus(self, name: str, entities: Callable[[], Iterable[Entity]]) -> Path:
        path = self.folder / name
        if not CORPUS.holds(path):
            with whole_folder(path) as draft:
                rest = iter(entities())
                count = 0
                while part := list(islice(rest, ENTITIES_PER_PART)):
                    write_part(draft / "entities", count // ENTITIES_PER_PART, entity_table(part))
                    count += len(part)
                CORPUS.write(draft, name="wiki", documents=0, entities=count)
        return path

    def ingest(self, entities: Path, documents: Path, out: Path) -> None:
        inputs = "--entities", entities, "--documents", documents
        command("ingest", "records", *inputs, "--out", out, "--source", "wiki")

    def wiki(self) -> Corpus:
        path = self.folder / "wiki"
        if not CORPUS.holds(path):
            self.ingest(self.data / "wiki/entities.jsonl.zst", self.data / "wiki/documents", path)
        return Corpus.open(path)

    def tenth_of_wiki(self) -> tuple[Path, Path]:
        """The files of every tenth entity and every tenth page."""
        path = self.folder / "tenth"
        if not path.exists():
            with whole_folder(path) as draft:
                for kind, name in ((Entity, "entities.jsonl.zst"), (Document, "documents")):
                    records = islice(read_records(kind, [self.data / "wiki" / name]), 0, None, 10)
                    lines = (record.model_dump_json(exclude_defaults=True) + "\n" for _, record in records)
                    (draft / f"{kind.__name__}.jsonl").write_text("".join(lines))
        return path / "Entity.jsonl", path / "Document.jsonl"

    def news_kb(self, precision: str) -> Path:
        """The entities on the news sets' lists of candidates, with their counts and sentences."""
        mentions = (m for d in self.documents(*NEWS, "kore50", "oke2015") for m in d.mentions or ())
        listed = {id_ for mention in mentions for id_ in mention.candidates or ()}
        corpus = self.corpus(
            "news-corpus", lambda: (e for e in self.wiki().read_entities() if e.id in listed)
        )
        path = self.folder / f"news-{precision or 'default'}"
        command("expand", corpus, "--kb", path, "--model", ENGLISH_BASE, precision=precision)
        return path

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
