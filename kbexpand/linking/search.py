"""Finding entities by name and by meaning."""

import numpy as np

from kbexpand.encoding.row_encoder import RowEncoder
from kbexpand.linking.linker import to_link
from kbexpand.records import Link
from kbexpand.store.view import View


def search(encoder: RowEncoder, view: View, query: str, limit: int) -> list[Link]:
    if not query.strip() or limit < 1:
        return []
    (vector,) = encoder.encode_texts([query])
    bearers = view.bearers(query)
    named = sorted(bearers, key=lambda address: (-bearers[address].links, not bearers[address].named))
    addresses = list(dict.fromkeys(named + view.nearest(vector, limit)))[:limit]
    cards = view.cards(addresses)
    return [to_link(cards[address], _cosine(vector, cards[address].vectors[0])) for address in addresses]


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / max(1e-9, float(np.linalg.norm(first) * np.linalg.norm(second))))
