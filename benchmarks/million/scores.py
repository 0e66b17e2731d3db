"""The links of each labelled set among all the sources, and with `--source`."""

from collections.abc import Sequence
from pathlib import Path

from kbexpand import Document, Mention
from kbexpand.kb.engine import Engine
from kbexpand.records.batches import in_batches
from kbexpand.records.options import LinkOptions
from kbexpand.store.store import Store
from kbexpand.store.view import View
from million.build import LARGE
from million.sources import WIKIPEDIA, labelled_sets
from results import Table
from standard_sets.raw import FAIR_SETS, fair_link_f1, wikipedia_titles
from standard_sets.sets import given_f1, read

_WITH_SOURCE = "F1 with `--source`"
_WITHOUT = "F1 without"
_ELSEWHERE = "links to other sources"


def scores(data: Path, work: Path, split: str) -> Table:
    """Return the F1 of each set's links. A link to the same thing in another source counts as wrong."""
    engine = Engine(Store(work / LARGE))
    view = engine.store.snapshot()
    table = Table("million scores", [_WITH_SOURCE, _WITHOUT, _ELSEWHERE])
    for name, source, documents in labelled_sets(data, split):
        within = _linked(engine, documents, [source])
        anywhere = _linked(engine, documents, [])
        figures = {_WITH_SOURCE: _f1(view, documents, within), _WITHOUT: _f1(view, documents, anywhere)}
        table.add(name, figures | {_ELSEWHERE: _elsewhere(view, source, anywhere)})
    titles = wikipedia_titles(data)
    for name in FAIR_SETS:
        documents = read(data / f"raw-text/{name}/{split}.jsonl.zst")
        texts = [Document(text=document.text) for document in documents]
        within = _linked(engine, texts, [WIKIPEDIA])
        anywhere = _linked(engine, texts, [])
        figures = {
            _WITH_SOURCE: 100 * fair_link_f1(documents, within, titles),
            _WITHOUT: 100 * fair_link_f1(documents, anywhere, titles),
        }
        table.add(f"{name}, raw", figures | {_ELSEWHERE: _elsewhere(view, WIKIPEDIA, anywhere)})
    return table


def _linked(engine: Engine, documents: Sequence[Document], sources: list[str]) -> list[list[Mention]]:
    batches = (engine.link_newest(batch, LinkOptions(sources=sources))[0] for batch in in_batches(documents))
    return [document.mentions for batch in batches for document in batch]


def _f1(view: View, documents: Sequence[Document], linked: Sequence[list[Mention]]) -> float:
    return given_f1(view, documents, [m.link and m.link.id for mentions in linked for m in mentions])


def _elsewhere(view: View, source: str, linked: Sequence[list[Mention]]) -> float:
    ids = [mention.link.id for mentions in linked for mention in mentions if mention.link]
    addresses = view.locate(set(ids))
    return 100 * sum(view.fact(addresses[id_], "source") != source for id_ in ids) / len(ids)
