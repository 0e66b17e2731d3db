"""Proper names as a large tagger finds them. They complete texts in which only some names are labelled."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random

import regex
import torch
import transformers
from tokenizers import Encoding

from kbexpand.files.folders import whole_file
from kbexpand.model.precision import half_precision
from recipes.records import cut, records

TAGGER = "dslim/bert-base-NER"
POSTS = {"btc": "ner-btc/train", "wnut": "ner-wnut17/train", "ewt": "ner-uner-ewt/dev"}
"""These sets label people, places and organisations, but not every other name."""
_PARAGRAPH = regex.compile(r"(?m)^.{40,700}(?:$|(?<=[a-z)]{3}\.)(?= [A-Z]))")
_PAGES = 400
"""The pages that are read from each part of Wikipedia, a paragraph of each."""
_POSTS = 1200
_BATCH = 12


def tagged(data: Path, folder: Path, source: str) -> list[dict]:
    """Return a source's paragraphs, with their `mentions` and the tagger's `names`. `folder` keeps them."""
    path = folder / f"{source}.jsonl"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        paragraphs = list(_paragraphs(data, source))
        _add_names(paragraphs)
        whole_file(path, "".join(f"{json.dumps(paragraph)}\n" for paragraph in paragraphs).encode())
    return list(records(path))


def _paragraphs(data: Path, source: str) -> Iterator[dict]:
    draw = Random(source)
    if source in POSTS:
        yield from draw.sample(list(records(data / f"raw-text/{POSTS[source]}.jsonl.zst")), _POSTS)
    elif source == "gum":
        for document in records(data / "raw-text/gum/train.jsonl.zst"):
            for match in regex.finditer(r"(?s).{1,700}(?:$|[.?!]\s|\n)", document["text"]):
                yield cut(document, *match.span())
    else:
        for part in sorted(data.glob("wiki/documents/part-*")):
            for page in islice(records(part), _PAGES):
                found = list(_PARAGRAPH.finditer(page["text"]))
                if found:
                    yield cut(page, *(found[0] if draw.random() < 0.25 else draw.choice(found)).span())


@cache
def _tagger() -> tuple[transformers.PreTrainedTokenizerBase, transformers.PreTrainedModel]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(TAGGER)
    return tokenizer, transformers.AutoModelForTokenClassification.from_pretrained(TAGGER).eval()


@torch.no_grad()
def _add_names(paragraphs: list[dict]) -> None:
    tokenizer, tagger = _tagger()
    order = sorted(paragraphs, key=lambda paragraph: len(tokenizer.tokenize(paragraph["text"])))
    with half_precision(tagger.device, True):
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            inputs = tokenizer([p["text"] for p in batch], padding=True, truncation=True, return_tensors="pt")
            sure, tags = tagger(**inputs).logits.float().softmax(dim=-1).max(dim=-1)
            for row, paragraph in enumerate(batch):
                names = [tagger.config.id2label[tag] for tag in tags[row].tolist()]
                paragraph["names"] = _names(inputs.encodings[row], names, sure[row].tolist())


def _names(encoding: Encoding, tags: list[str], sure: list[float]) -> list[dict]:
    """A word takes the tag of its first token. A name is as sure as its least sure word."""
    names = []
    name = None
    previous = None
    tokens = zip(encoding.word_ids, encoding.offsets, tags, sure, strict=True)
    for word, (start, end), tag, probability in tokens:
        if word is None:
            continue
        if word != previous:
            if tag == "O":
                name = None
            elif name is None or tag.startswith("B"):
                name = {"start": start, "type": tag[2:], "sure": 1.0}
                names.append(name)
            if name:
                name["sure"] = round(min(name["sure"], probability), 2)
        if name:
            name["end"] = end
        previous = word
    return names
