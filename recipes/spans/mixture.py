"""The sets of texts for each base, each text with the catalogue to read it against."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import regex

from kbexpand.model.passages import description_text
from kbexpand.records.core import Entity
from kbexpand.text.names import unqualified
from kbexpand.training.spans.catalogues import Catalogues
from kbexpand.training.spans.labelled import ORGANISATION, PERSON, PLACE, PRODUCT, TERM, Labelled
from kbexpand.training.spans.run import TextGroup, TextSet
from kbexpand.training.spans.variants import retyped, with_other_names
from recipes.knowledge_bases import read_entities
from recipes.records import records
from recipes.spans import labels, words
from recipes.spans.tagger import POSTS, tagged
from recipes.spans.wikipedia import Wikipedia

Groups = Iterator[TextGroup]
_EXCERPT = 700
"""In characters."""


class Field(NamedTuple):
    """A set in which every mention of its catalogue's kind is labelled."""

    name: str
    family: str
    kind: str
    language: str = "en"


_FIELDS = (
    Field("ncbi-disease", "diseases", TERM),
    Field("craft-anatomy", "craft", TERM),
    Field("craft-cells", "craft", TERM),
    Field("craft-sequences", "craft", TERM),
    Field("attack-software-groups", "attack", PRODUCT),
    Field("humboldt-people", "humboldt-people", PERSON, "de"),
    Field("schnitzler-works", "schnitzler", PRODUCT, "de"),
)


class Mixture:
    """It reads the labelled sets in `data`, and keeps the tagger's labels in `tagged`."""

    def __init__(self, data: Path, tagged: Path) -> None:
        self._data = data
        self._tagged = tagged

    def sets(self) -> Iterator[tuple[TextSet, tuple[int, int], Callable[[int, Random], Groups]]]:
        """Yield each set, its texts for the English and for the multilingual base, and what makes them."""
        yield TextSet(name="linked"), (2000, 400), self._linked
        yield TextSet(name="paragraphs"), (3000, 800), self._paragraphs
        yield TextSet(name="sentences"), (4000, 1200), self._sentences
        yield TextSet(name="fragments"), (1500, 500), self._fragments
        yield TextSet(name="web"), (4000, 1000), self._web
        yield TextSet(name="japanese"), (700, 6500), self._japanese
        for field in _FIELDS:
            counts = ((300, 40), (120, 20)) if field.language == "en" else ((0, 400), (60, 1300))
            yield TextSet(name=field.name, family=field.family), counts[0], partial(self._as_labelled, field)
            varied = TextSet(name=f"{field.name}.varied", family=field.family)
            yield varied, counts[1], partial(self._varied, field)

    def _linked(self, count: int, draw: Random) -> Groups:
        """Against Wikipedia, with the counts of its other pages."""
        texts = [labels.paragraph(row, self._wikipedia, as_linked=True) for row in self._rows("wiki")]
        texts = draw.sample(texts + self._prose + self._wikigold(draw), count)
        entities = list(self._wikipedia.cut_to(text.text for text in texts))
        yield TextGroup(
            texts=[retyped(x, draw) if draw.random() < 0.3 else x for x in texts], entities=entities
        )

    def _paragraphs(self, count: int, draw: Random) -> Groups:
        yield from self._english(draw.sample(self._named_paragraphs + self._prose, count), draw)

    def _sentences(self, count: int, draw: Random) -> Groups:
        """Users often send one short sentence, with no neighbour to show how its words are written."""
        texts = (text for whole in self._named_paragraphs + self._prose * 3 for text in whole.sentences())
        yield from self._english(draw.sample([text for text in texts if len(text.text) < 110], count), draw)

    def _fragments(self, count: int, draw: Random) -> Groups:
        """A few words, as in a heading or a table's cell. Half of them begin with a name."""
        fragments = []
        for text in draw.sample([text for text in self._named_paragraphs if text.labels], count):
            words = [word.span() for word in regex.finditer(r"\w+", text.text)]
            start, end = draw.choice(draw.choice([words, text.labels]))[:2]
            ends = [end, *(later for _, later in words if later > end)]
            fragments += text.parts([start, draw.choice(ends[:4])])
        yield from self._english(fragments, draw)

    def _web(self, count: int, draw: Random) -> Groups:
        posts = [labels.post(row, draw) for source in POSTS for row in self._rows(source)]
        yield from self._english(draw.sample(posts + self._wikigold(draw), count), draw)

    def _japanese(self, count: int, draw: Random) -> Groups:
        archives = (self._data / f"japanese/{name}.tar.xz" for name in ("stockmark-ner", "gsd-ne"))
        stockmark, others = (list(labels.japanese(archive)) for archive in archives)
        texts = stockmark + draw.sample(
            [text for text in others if any(x.is_name for x in text.labels)], 2500
        )
        yield from _against_made_up(draw.sample(texts, count), self._catalogues_like(texts), draw)

    def _as_labelled(self, field: Field, count: int, draw: Random) -> Groups:
        """Against the whole catalogue that the set is labelled with."""
        entities = [
            Entity(id=description_text(entity), name=entity.name, aliases=entity.aliases)
            for entity in read_entities(self._data / f"catalogues/{field.name}/entities.jsonl.zst")
        ]
        yield TextGroup(texts=self._excerpts(field, count, _EXCERPT, draw), entities=entities)

    def _varied(self, field: Field, count: int, draw: Random) -> Groups:
        texts = self._excerpts(field, count, _EXCERPT // 3 if field.language == "de" else _EXCERPT, draw)
        if field.language == "en":
            yield from self._english(texts, draw)
        else:
            texts = [words.with_german_terms(text, self._nouns, self._concepts) for text in texts]
            swapped = [with_other_names(x, self._names, draw) if draw.random() < 0.3 else x for x in texts]
            yield from _against_made_up(swapped, self._catalogues_like(texts), draw)

    def _excerpts(self, field: Field, count: int, longest: int, draw: Random) -> list[Labelled]:
        """Two thirds of them have a mention."""
        documents = labels.of_field(self._data / f"catalogues/{field.name}/train.jsonl.zst", field.kind)
        texts = [text for document in documents for text in document.excerpts(longest)]
        chosen = draw.sample([text for text in texts if text.labels], 2 * count // 3)
        chosen += draw.sample([text for text in texts if text not in chosen], count // 3)
        nouns = self._nouns if field.language == "de" else set()
        return [words.with_other_names(text, field.language, nouns) for text in chosen]

    def _english(self, texts: Iterable[Labelled], draw: Random) -> Groups:
        swapped = (with_other_names(x, self._names, draw) if draw.random() < 0.4 else x for x in texts)
        with_terms = (words.with_english_terms(text, self._wikipedia.terms) for text in swapped)
        return _against_made_up(with_terms, self._catalogues, draw)

    def _rows(self, source: str) -> list[dict]:
        return tagged(self._data, self._tagged, source)

    def _wikigold(self, draw: Random) -> list[Labelled]:
        return [
            labels.post(row, draw) for row in records(self._data / "raw-text/ner-wikigold/train.jsonl.zst")
        ]

    @cached_property
    def _prose(self) -> list[Labelled]:
        return list(map(labels.tagged_only, self._rows("gum")))

    @cached_property
    def _named_paragraphs(self) -> list[Labelled]:
        return [labels.paragraph(row, self._wikipedia, as_linked=False) for row in self._rows("wiki")]

    @cached_property
    def _wikipedia(self) -> Wikipedia:
        return Wikipedia(self._data, {row["id"] for row in self._rows("wiki")})

    @cached_property
    def _nouns(self) -> set[str]:
        paths = (self._data / f"catalogues/{x.name}/train.jsonl.zst" for x in _FIELDS if x.language == "de")
        return words.german_nouns(row["text"] for path in paths for row in records(path))

    @cached_property
    def _concepts(self) -> dict[str, str]:
        """The English definitions of everyday words in other languages."""
        folder = self._data / "catalogues/concepticon-xl"
        about = {entity.id: entity.description for entity in read_entities(folder / "entities.jsonl.zst")}
        rows = records(folder / "train.jsonl.zst")
        return {row["text"].lower(): about.get(row["mentions"][0]["entity"], "") for row in rows}

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        """Real names by kind. Many of the organisations' are ordinary words, acronyms or codes."""
        names = {
            kind: sorted(
                {text.surface(x) for text in self._named_paragraphs for x in text.labels if x.kind == kind}
            )
            for kind in (PERSON, ORGANISATION, PLACE)
        }
        ror = list(read_entities(self._data / "catalogues/ror-affiliations/entities.jsonl.zst"))
        companies = [unqualified(entity.name) for entity in ror if entity.attributes.get("type") == "company"]
        acronyms = [alias for entity in ror for alias in entity.aliases if len(alias) < 6]
        techniques = read_entities(self._data / "catalogues/attack-techniques/entities.jsonl.zst")
        codes = [entity.id for entity in techniques]
        codes += [
            title for title in self._wikipedia.counts if regex.fullmatch(r"\p{Lu}+[\d./-]*\d\w*", title)
        ]
        ordinary = [word.title() for word in self._wikipedia.namesakes if len(word) > 3]
        pools = [names[ORGANISATION], companies, ordinary] * 3 + [acronyms, codes]
        draw = Random(0)
        others = [draw.choice(pool) for pool in pools * 2000]
        return names | {ORGANISATION: others, PRODUCT: others}

    @cached_property
    def _catalogues(self) -> Catalogues:
        wikipedia = self._wikipedia
        firms = [
            about
            for about in map(wikipedia.about, wikipedia.counts)
            if regex.search(r"compan|retail|brand|maker|manufact", about)
        ]
        return Catalogues(
            namesakes=wikipedia.namesakes,
            descriptions=firms + list(wikipedia.namesakes.values()),
            names=[name for kind in (PERSON, PLACE, ORGANISATION) for name in self._names[kind][:6000]],
            terms=sorted({term.name for term in wikipedia.terms.values()}),
        )

    def _catalogues_like(self, texts: list[Labelled]) -> Catalogues:
        """Those that are filled up with the names and terms of another language than English."""
        labelled = [(label, text.surface(label)) for text in texts for label in text.labels]
        names = sorted({surface.strip() for label, surface in labelled if label.is_name} - {""})
        terms = sorted({label.name or surface for label, surface in labelled if label.kind == TERM})
        namesakes = dict.fromkeys(map(str.lower, terms), "")
        return Catalogues(namesakes, self._catalogues.descriptions, names, terms)


def _against_made_up(texts: Iterable[Labelled], catalogues: Catalogues, draw: Random) -> Groups:
    """Each text, retyped, against a small catalogue that is drawn for it."""
    for text in texts:
        held, entities = catalogues.draw(text, draw)
        yield TextGroup(texts=[retyped(held, draw)], entities=entities)
