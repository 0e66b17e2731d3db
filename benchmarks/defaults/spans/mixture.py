"""The training mixture: for each source, its texts, each with the knowledge base to read it against."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from random import Random

import numpy as np
import regex

from defaults.spans import labels
from defaults.spans.journeys import journeys
from defaults.spans.kanji_runs import kanji_runs
from defaults.spans.openings import named_openings, plain_openings
from defaults.spans.teacher import records
from defaults.spans.unlikely import with_unlikely_names
from defaults.spans.wikipedia import Wikipedia
from defaults.spans.written import Written, product
from kbexpand.files.folders import whole_file
from kbexpand.model.passages import description_text
from kbexpand.records.core import Document, Entity
from kbexpand.store.view import Part, View
from kbexpand.text.names import unqualified
from kbexpand.training.spans.catalogues import Catalogues, names_only, with_counts
from kbexpand.training.spans.labelled import (
    ORGANISATION,
    OTHER,
    PERSON,
    PLACE,
    PRODUCT,
    TERM,
    UNSURE,
    Label,
    Labelled,
    without_overlaps,
)
from kbexpand.training.spans.variants import retyped, with_other_names

Cases = Iterator[tuple[Labelled, View]]
_FAIR = ("news-fair", "wiki-fair")


class Mixture:
    def __init__(self, data: Path, work: Path) -> None:
        self._data, self._tagged = data, work / "tagged"

    def sources(self) -> dict[str, tuple[float, Callable[[Random], Cases]]]:
        """By name, the share of each that the multilingual encoder reads, and the source itself."""
        return {
            "dev-news": (0, lambda draw: self._dev_fair("news-fair")),
            "dev-wiki": (0, lambda draw: self._dev_fair("wiki-fair")),
            "dev-diseases": (0, lambda draw: self._diseases("dev", draw)),
            "written": (0.25, lambda draw: self._own(self._written.texts(9000, True, draw), draw, swaps=0)),
            "languages": (
                0.85,
                lambda draw: self._own(self._written.texts(2500, False, draw), draw, swaps=0),
            ),
            "linked": (0.15, lambda draw: self._against_wikipedia(self._paragraphs(True, slice(5000)), draw)),
            "paragraphs": (0.2, lambda draw: self._own(self._paragraphs(False, slice(-5000, None)), draw)),
            "web-linked": (
                0.15,
                lambda draw: self._against_wikipedia(islice(self._web(draw), 0, None, 2), draw),
            ),
            "web": (0.2, lambda draw: self._own(self._web(draw), draw)),
            "diseases": (0.15, lambda draw: self._diseases("train", draw)),
            "abstracts": (0.2, lambda draw: self._own(self._abstracts(), draw, swaps=0)),
            "japanese": (0.9, self._japanese),
            "unlikely": (0.2, lambda draw: self._unlikely(self._short_english(draw), draw)),
            "unlikely-scripts": (0.9, lambda draw: self._unlikely(self._short_others(draw), draw)),
            "openings": (0.2, self._openings),
            "initials": (0.2, self._with_initials),
            "journeys": (0.9, self._journeys),
            "kanji-runs": (0.45, self._kanji_runs),
        }

    def prepare(self) -> None:
        """Build now what the sources share, so that forked processes need not each build it."""
        _ = self._views, self._medic, self._catalogues, self._written

    def _paragraphs(self, as_linked: bool, part: slice) -> Iterator[Labelled]:
        return (labels.paragraph(row, self._wikipedia, as_linked) for row in list(self._rows("part-*"))[part])

    def _web(self, draw: Random) -> Iterator[Labelled]:
        yield from map(labels.tagged_only, self._rows("gum"))
        for name in ("btc", "wnut", "ewt"):
            yield from (labels.post(row, draw) for row in self._rows(name) if draw.random() < 0.7)
        yield from (
            labels.post(row, draw) for row in records(self._data / "raw-text/ner-wikigold/train.jsonl.zst")
        )

    def _abstracts(self) -> Iterator[Labelled]:
        """The first half of each, with its symbols as names."""
        for text in labels.abstracts(self._data, "train"):
            kinds = [
                OTHER
                if regex.fullmatch(r"\p{Lu}[\p{Lu}\d-]+", surface)
                else label.kind
                if surface.islower()
                else UNSURE
                for label in text.labels
                for surface in [text.surface(label)]
            ]
            text = Labelled(text.text, [x._replace(kind=k) for x, k in zip(text.labels, kinds, strict=True)])
            middle = text.text.find(". ", len(text.text) // 2) + 1
            yield Labelled(text.text[:middle], [label for label in text.labels if label.end <= middle])

    def _own(self, texts: Iterable[Labelled], draw: Random, swaps: float = 0.4) -> Cases:
        """Each text against a small catalogue of its own."""
        for text in texts:
            if draw.random() < swaps:
                text = with_other_names(text, self._names, draw)
            text, entities = self._catalogues.draw(labels.with_terms(text, self._wikipedia), draw)
            if text.text.strip():
                yield retyped(text, draw), View.of([names_only(entities)] if entities else [])

    def _japanese(self, draw: Random) -> Cases:
        yield from self._own(
            draw.sample(list(labels.japanese(self._japanese_documents)), 6500), draw, swaps=0
        )

    def _journeys(self, draw: Random) -> Cases:
        yield from self._own(labels.japanese(journeys(self._japanese_documents, 1500, draw)), draw, swaps=0)

    def _openings(self, draw: Random) -> Cases:
        """Each plain one is read against a namesake of its first word, and against that word's own page."""
        parts = sorted(self._data.glob("wiki/documents/part-*"))
        named = named_openings(chain.from_iterable(map(records, parts)), self._wikipedia, draw)
        yield from self._own(islice(named, 2000), draw, swaps=0.2)
        for text in plain_openings(chain.from_iterable(map(records, parts)), self._wikipedia):
            word = text.text.split()[0]
            namesake = self._catalogues.namesake(word, draw.random() < 0.25, draw)
            yield text, View.of([names_only(with_counts([namesake], draw))])
            if counts := self._wikipedia.counts.get(word):
                about = draw.choice([word, f"{word}: {self._wikipedia.about(word)}"])
                yield text, View.of([names_only([Entity(id=about, name=word, counts={"wiki": counts})])])

    def _with_initials(self, draw: Random) -> Cases:
        """People whose names have initials and particles, as in 'A. M. de la Cruz'."""
        surnames = [name.split()[-1] for name in self._names[PERSON] if name.istitle()]
        particles = ["", "", "van ", "van der ", "van den ", "von ", "de ", "de la ", "da ", "di ", "bin "]
        people = [
            "".join(f"{letter}. " for letter in draw.sample("ABCDEFGHJKLMNPRSTW", draw.randint(1, 2)))
            + draw.choice(particles)
            + draw.choice(surnames)
            for _ in range(2000)
        ]
        written = Written(self._names | {PERSON: people}, list(dict.fromkeys(self._wikipedia.terms.values())))
        texts = (
            text for text in written.texts(3000, True, draw) if any(x.kind == PERSON for x in text.labels)
        )
        yield from self._own(islice(texts, 700), draw, swaps=0)

    def _kanji_runs(self, draw: Random) -> Cases:
        names = [
            text.surface(x)
            for text in labels.japanese(self._japanese_documents)
            for x in text.labels
            if x.kind == PLACE
        ]
        for text, entities in kanji_runs(names, 3000, draw):
            yield text, View.of([names_only(entities)])

    def _short_english(self, draw: Random) -> list[Labelled]:
        prose = [text for text in map(labels.tagged_only, self._rows("part-*")) if len(text.text) < 200]
        return [*self._written.texts(1500, True, draw), *draw.sample(prose, 800)]

    def _short_others(self, draw: Random) -> list[Labelled]:
        sentences = [
            text for text in labels.japanese(self._japanese_documents) if len(text.text) < 40 and text.labels
        ]
        return [*self._written.texts(1200, False, draw), *draw.sample(sentences, 600)]

    def _unlikely(self, texts: Iterable[Labelled], draw: Random) -> Cases:
        for text in texts:
            text, own = with_unlikely_names(text, self._names, self._catalogues.descriptions, draw)
            text, others = self._catalogues.draw(text, draw)
            if own:
                yield text, View.of([names_only(own + others)])

    def _against_wikipedia(self, texts: Iterable[Labelled], draw: Random) -> Cases:
        """Sometimes with a few entities registered beside it."""
        for text in texts:
            parts = {0: draw.choice(self._encyclopaedias)}
            if draw.random() < 0.15:
                text, entities = self._catalogues.draw(labels.with_terms(text, self._wikipedia), draw)
                parts |= {1: View.of([names_only(entities)]).parts[0]} if entities else {}
            view = View(parts) if len(parts) > 1 else self._views[parts[0]]
            yield retyped(text, draw) if draw.random() < 0.3 else text, view

    def _diseases(self, split: str, draw: Random) -> Cases:
        """Against the whole catalogue that they are labelled with. Symbols are mostly no mentions here."""
        for text in labels.abstracts(self._data, split):
            strict = split == "dev" or draw.random() < 0.7
            yield Labelled(text.text, [x for x in text.labels if x.kind == TERM or not strict]), self._medic

    def _dev_fair(self, name: str) -> Cases:
        """As the sets are scored, common nouns count neither way. Nor here do names that have parts."""
        for row in records(self._data / f"raw-text/{name}/dev.jsonl.zst"):
            text, spans = row["text"], [(m, "parts" not in m) for m in row["mentions"]]
            spans += [(m, False) for m in row.get("optional", ())]
            own = (
                Label(
                    m["start"],
                    m["end"],
                    OTHER if counts and not text[m["start"] : m["end"]].islower() else UNSURE,
                )
                for m, counts in spans
            )
            yield Labelled(text, without_overlaps(own)), self._views[self._encyclopaedias[0]]

    def _rows(self, pattern: str) -> Iterator[dict]:
        return (row for path in sorted(self._tagged.glob(f"{pattern}.jsonl")) for row in records(path))

    @cached_property
    def _japanese_documents(self) -> list[Document]:
        return labels.japanese_documents(self._data)

    @cached_property
    def _wikipedia(self) -> Wikipedia:
        if not (path := self._tagged.with_name("wikipedia.pickle")).exists():
            whole_file(path, pickle.dumps(Wikipedia(self._data, {row["id"] for row in self._rows("part-*")})))
        return pickle.loads(path.read_bytes())

    @cached_property
    def _encyclopaedias(self) -> list[Part]:
        """Wikipedia, and the part of it that is mostly linked with a capital."""
        dev = (row for name in _FAIR for row in records(self._data / f"raw-text/{name}/dev.jsonl.zst"))
        gold = records(self._data / "raw-text/ner-wikigold/train.jsonl.zst")
        entities = list(
            self._wikipedia.cut_to(row["text"] for rows in (self._rows("*"), dev, gold) for row in rows)
        )
        proper = [sum(-n if s.islower() else n for s, n in e.counts["wiki"].items()) >= 0 for e in entities]
        shard = names_only(entities)
        return [Part(shard, np.ones(len(entities), bool)), Part(shard, np.array(proper))]

    @cached_property
    def _views(self) -> dict[Part, View]:
        return {part: View({0: part}) for part in self._encyclopaedias}

    @cached_property
    def _medic(self) -> View:
        entities = [
            Entity(**row) for row in records(self._data / "catalogues/ncbi-disease/entities.jsonl.zst")
        ]
        return View.of(
            [names_only([Entity(id=description_text(e), name=e.name, aliases=e.aliases) for e in entities])]
        )

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        """Lists by kind, from the tagged paragraphs and ROR. A third of the companies are ordinary words."""
        draw, found = Random(0), {kind: set() for kind in (PERSON, ORGANISATION, PLACE, OTHER)}
        for text in map(labels.tagged_only, self._rows("part-*")):
            for label in filter(lambda label: label.is_name, text.labels):
                found[label.kind].add(text.surface(label))
        names = {kind: sorted(surfaces) for kind, surfaces in found.items() if kind != OTHER}
        ror = records(self._data / "catalogues/ror-affiliations/entities.jsonl.zst")
        companies = [unqualified(row["name"]) for row in ror if row["attributes"].get("type") == "company"]
        words = sorted(
            {*self._wikipedia.namesakes, *self._wikipedia.ordinary.intersection(self._wikipedia.terms)}
        )
        names["word"] = [word.title() for word in words if word.isalpha() and 3 < len(word) < 10]
        names["brand"] = [name for name in companies if name.isalpha()]
        odd = [
            t
            for t in self._wikipedia.counts
            if regex.fullmatch(r"\p{Lu}[\w ]{1,15}(?:[!?:][\w ]{0,20}|-[a-z]{2,6})", t)
        ]
        pools = [names[ORGANISATION], companies, names["word"]] * 3 + [odd]
        names[ORGANISATION] = [draw.choice(pool) for pool in pools * 2000]
        names[PRODUCT] = [product(names, draw) for _ in range(3000)]
        return names

    @cached_property
    def _catalogues(self) -> Catalogues:
        namesakes = self._wikipedia.namesakes
        firms = [
            about
            for title in self._wikipedia.counts
            if regex.search(r"compan|retail|brand|maker|manufact", about := self._wikipedia.about(title))
        ]
        return Catalogues(namesakes, firms + list(namesakes.values()), self._names["brand"])

    @cached_property
    def _written(self) -> Written:
        return Written(self._names, list(dict.fromkeys(self._wikipedia.terms.values())))
