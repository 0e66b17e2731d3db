"""Choosing from a corpus what training reads: B′'s entities, the windows, and the scorer's pages."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import mmh3
import pyarrow as pa
import pyarrow.compute as pc

from kbexpand.linking.windows import cut_windows
from kbexpand.model.passages import with_special_tokens
from kbexpand.model.tokenizer import Tokenizer
from kbexpand.records.core import Entity, surface_counts
from kbexpand.records.errors import InputError
from kbexpand.sources.corpus import Corpus, Page
from kbexpand.sources.evidence import Evidence, gather, without_evidence
from kbexpand.store.name_index import name_keys
from kbexpand.text.folding import fold, folded_key
from kbexpand.text.names import unqualified
from kbexpand.text.short_forms import short_forms
from kbexpand.text.words import sentence_starts
from kbexpand.training.recipe import Recipe

WINDOWS = pa.schema(
    {
        "words": pa.list_(pa.int32()),
        "spans": pa.list_(pa.list_(pa.int32(), 2)),
        "rows": pa.list_(pa.int32()),  # Each link's row of B′, or -1.
        "keys": pa.list_(pa.large_string()),  # Its surface, folded.
        "cuts": pa.list_(pa.int32()),  # Where its later sentences begin, not counting the opening token.
    }
)
KNOWN_ROWS = 50_000
"""The withheld pages are linked against this many of B′'s entities, and any others that they could mean."""


def page_key(page: Page) -> int:
    """Return a hash of a page's text, by which pages are drawn."""
    return mmh3.hash64(page["text"], signed=False)[0]


def pages_to_check(corpus: Corpus, recipe: Recipe) -> int:
    """Return how many pages the last stage links, to compare the trained model with the default."""
    return min(recipe.check.max_pages, round(recipe.check.withheld * corpus.documents))


def pages_to_withhold(corpus: Corpus, recipe: Recipe) -> int:
    """Return how many pages pretraining must not see: those of the check, and then the scorer's."""
    for_scorer = min(recipe.scorer.max_pages, round(recipe.scorer.withheld * corpus.documents))
    return pages_to_check(corpus, recipe) + (for_scorer if recipe.method.scorer else 0)


def rows_of(wanted: Iterable[str], ids: pa.Array) -> dict[str, int]:
    """The place among `ids` of each wanted id that is there."""
    rows = pc.indices_nonzero(pc.is_in(ids, pa.array(wanted, ids.type)))
    return dict(zip(ids.take(rows).to_pylist(), rows.to_pylist(), strict=True))


def frequent_ids(corpus: Corpus, withheld: dict[str, Evidence], recipe: Recipe) -> pa.Array:
    """The most linked entities, most linked first, not counting the withheld pages."""
    table = corpus.entity_columns("id", "links")
    ids = table["id"].cast(pa.large_string()).combine_chunks()
    links = table["links"].to_numpy().copy()
    for entity_id, row in rows_of(list(withheld), ids).items():
        links[row] -= withheld[entity_id].counts.total()
    links[list(rows_of(recipe.unseen, ids).values())] = 0
    ranked = pa.table({"id": ids, "links": links}).filter(pc.field("links") > 0)
    ids = ranked.sort_by([("links", "descending"), ("id", "ascending")])["id"][: recipe.rows].combine_chunks()
    if not len(ids) or not corpus.documents:
        raise InputError(
            f"{corpus.path} has no document with a mention whose `entity` is one of its entities, so there "
            "is nothing to train on. Ingest labelled --documents, or run `kbexpand expand` with no model."
        )
    return ids


def partial_keys(entity: Entity) -> set[str]:
    """What an entity's name may be cut to."""
    return {"".join(short) for short in short_forms(fold(unqualified(entity.name)))}


def full_keys(entity: Entity) -> set[str]:
    """Return the folded keys of an entity's names, and of the surfaces that link to it."""
    return name_keys(entity) | {folded_key(surface) for surface in surface_counts(entity)}


@dataclass
class EntityFilter:
    """Picks, from one part of the corpus, the entities that training needs, less the withheld links."""

    ids: set[str]
    keys: set[str]
    withheld: dict[str, Evidence]
    source: str
    unseen: set[str]

    @classmethod
    def of(cls, pages: Sequence[Page], source: str, unseen: Iterable[str]) -> "EntityFilter":
        """Return the filter for the entities that these pages link to, and for their namesakes."""
        mentions = [
            (page["text"][m["start"] : m["end"]], m["entity"]) for page in pages for m in page["mentions"]
        ]
        keys = {folded_key(form) for surface, _ in mentions for form in (surface, surface.rpartition(" ")[2])}
        return cls({entity_id for _, entity_id in mentions}, keys, gather(pages), source, set(unseen))

    def visible(self, entities: Iterable[Entity]) -> Iterator[Entity]:
        """The entities as training may know them."""
        for entity in entities:
            if entity.id not in self.unseen:
                withheld = self.withheld.get(entity.id)
                yield without_evidence(entity, withheld, self.source) if withheld else entity

    def __call__(self, entities: Iterable[Entity]) -> list[Entity]:
        """Return those of the entities that the pages link to or could mean."""
        chosen = []
        partials: defaultdict[str, list[Entity]] = defaultdict(list)
        for entity in self.visible(entities):
            if entity.id in self.ids or (self.keys and not self.keys.isdisjoint(full_keys(entity))):
                chosen.append(entity)
            elif entity.description:
                for key in self.keys & partial_keys(entity):
                    partials[key].append(entity)
        best_known = (max(group, key=lambda e: surface_counts(e).total()) for group in partials.values())
        return chosen + list({entity.id: entity for entity in best_known}.values())


@dataclass
class WindowCutter:
    """Cuts pages into the ED model's examples."""

    ids: pa.Array
    """Those of B′, in its order."""
    withheld: set[int]
    tokenizer: Tokenizer
    recipe: Recipe

    def __call__(self, pages: Iterable[Page]) -> pa.Table:
        """Return a row for each window that links into B′. Withheld pages give none."""
        pages = [page for page in pages if page_key(page) not in self.withheld]
        known = rows_of({m["entity"] for page in pages for m in page["mentions"]}, self.ids)
        examples = []
        every_link = self.recipe.pretraining.slots_outside_rows
        for page, tokens in zip(pages, self.tokenizer.encode([page["text"] for page in pages]), strict=True):
            links = [link for link in page["mentions"] if every_link or link["entity"] in known]
            spans = [(link["start"], link["end"]) for link in links]
            starts = sorted({tokens.span(start, start)[0] for start in sentence_starts(page["text"])})
            for window in cut_windows(tokens, spans, self.recipe.method):
                rows = [known.get(links[index]["entity"], -1) for index in window.mentions]
                if max(rows) >= 0:
                    keys = [folded_key(page["text"][slice(*spans[index])]) for index in window.mentions]
                    passage = with_special_tokens(window.passage, self.tokenizer)
                    first = window.tokens.start
                    inside = starts[
                        bisect_right(starts, first) : bisect_left(starts, first + len(passage.words) - 2)
                    ]
                    cuts = [start - first for start in inside]
                    examples.append(
                        {
                            "words": passage.words,
                            "spans": passage.slots,
                            "rows": rows,
                            "keys": keys,
                            "cuts": cuts,
                        }
                    )
        return pa.Table.from_pylist(examples, WINDOWS)
