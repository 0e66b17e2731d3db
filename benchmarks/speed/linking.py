"""`link` on the news sets with their candidates, against the paper's algorithm and a bare pass in float32."""

import math
from functools import partial

import torch
import transformers

from kbexpand import Document, KnowledgeBase
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.text.folding import fold
from kbexpand.text.words import word_key
from speed.workshop import NEWS, Ratios, Workshop, seconds

_SHARES = 5
"""The sides take turns on this many shares of the documents, so that a busy moment slows them alike."""
_PAPER_WORDS, _BARE_WORDS, _BARE_BATCH = 510, 126, 8


class Stock:
    """transformers' own models in the base's shape. LUKE's weights are random, which costs the same."""

    def __init__(self) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(ENGLISH_BASE)
        self.bert = transformers.AutoModel.from_pretrained(ENGLISH_BASE, add_pooling_layer=False).eval()
        sizes = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
        shape = {name: getattr(self.bert.config, name) for name in sizes}
        extras = {"entity_vocab_size": 10_000, "entity_emb_size": shape["hidden_size"], "pad_token_id": 0}
        config = transformers.LukeConfig(
            **shape, **extras, use_entity_aware_attention=False, max_position_embeddings=514
        )
        self.luke = transformers.LukeModel(config, add_pooling_layer=False).eval()

    @torch.inference_mode()
    def read_once(self, documents: list[Document]) -> None:
        """Every token once, in full windows as long as ours, with no padding."""
        encoded = self.tokenizer([d.text for d in documents], add_special_tokens=False, verbose=False)
        tokens = [token for ids in encoded["input_ids"] for token in ids]
        windows = torch.tensor(tokens + [0] * (-len(tokens) % _BARE_WORDS)).view(-1, _BARE_WORDS)
        for batch in torch.nn.functional.pad(windows, (1, 1)).split(_BARE_BATCH):
            self.bert(batch)

    @torch.inference_mode()
    def decode(self, documents: list[Document]) -> None:
        """Each pass over a window fixes its most confident mention."""
        for document in documents:
            tokens = self.tokenizer(document.text, add_special_tokens=False, verbose=False)
            ids, mentions = tokens["input_ids"], [m for m in document.mentions or () if m.candidates]
            size = math.ceil(len(ids) / math.ceil(len(ids) / _PAPER_WORDS))
            firsts = [tokens.char_to_token(mention.start) or 0 for mention in mentions]
            for start in range(0, len(ids), size):
                if here := [first - start + 1 for first in firsts if start <= first < start + size]:
                    self._decode_window(torch.tensor([[1, *ids[start : start + size], 1]]), here)

    def _decode_window(self, words: torch.Tensor, positions: list[int]) -> None:
        slots, matrix = torch.ones(len(positions), dtype=torch.long), self.luke.entity_embeddings
        candidates, places = torch.randint(2, 10_000, (len(positions), 7)), torch.tensor(positions)
        for _ in positions:
            read = self.luke(words, entity_ids=slots[None], entity_position_ids=places[None, :, None])
            logits = matrix.entity_embeddings(candidates) @ read.entity_last_hidden_state[0, :, :, None]
            best, winners = logits[..., 0].softmax(-1).max(-1)
            slot = best.masked_fill(slots > 1, -1).argmax()
            slots[slot] = candidates[slot, winners[slot]]


def measure(workshop: Workshop) -> Ratios:
    documents, stock, path = workshop.documents(*NEWS), Stock(), workshop.gate.open("wiki").store.path
    warm_up = workshop.documents("kore50")[:5]

    def link(share: list[Document]) -> float:
        (kb := KnowledgeBase(path)).link(warm_up)
        fold.cache_clear()  # No name of the news sets is remembered from an earlier turn.
        word_key.cache_clear()
        return seconds(kb.link, share)

    sides = link, partial(seconds, stock.read_once), partial(seconds, stock.decode)
    stock.decode(warm_up)
    turns = [[side(documents[start::_SHARES]) for side in sides] for start in range(_SHARES)]
    ours, bare, paper = map(sum, zip(*turns, strict=True))
    yield "documents a second, and the paper's algorithm", len(documents) / ours, len(documents) / paper
    yield "seconds, and a bare pass", ours, bare
