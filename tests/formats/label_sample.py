"""Pack a tiny knowledge base with edits, merges and labels, as the installed release stores them.

    python tests/formats/label_sample.py tests/formats/kb-N.tar.xz

Run it once for each format of a knowledge base, at a commit that writes it. It starts from `4.tar.xz`, and
leaves out the files that are the same there.
"""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from kbexpand import KnowledgeBase
from kbexpand.kb.writer import remove

WORDS = ["edited", "merged", "deleted", "dropped"]


def lesson(text, surface, **answer):
    start = text.index(surface)
    return {"text": text, "mentions": [{"start": start, "end": start + len(surface), **answer}]}


def main(archive):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.unpack_archive(Path(__file__).with_name("4.tar.xz"), folder)
        earlier = set(folder.rglob("*")) - set(folder.rglob("*.json"))
        kb = KnowledgeBase(folder / "kb")
        kb.edit("e1", add_aliases=["One"])
        kb.teach([lesson(f"See the {word} thing.", word, entity=f"e{n}") for n, word in enumerate(WORDS, 1)])
        kb.teach([lesson("Not Item 7 of ours.", "Item 7", entity=None)])
        kb.teach([lesson("Ask Zorvan now.", "Zorvan", entity=None, is_name=True)])
        kb.merge("e2", "e5")
        kb.delete("e3")
        remove(kb._engine.store, "corpus", ["e4"])
        with tarfile.open(archive, "w:xz") as tar:
            for path in sorted(set((folder / "kb").rglob("*")) - earlier):
                tar.add(path, path.relative_to(folder), recursive=False)


if __name__ == "__main__":
    main(sys.argv[1])
