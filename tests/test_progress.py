"""Seeing what a change did: `evaluate --since`, `diff` and `link --only-changed`."""

import json

import pytest
from helpers import document, write_lines

from kbexpand.kb.affected import AffectedDocuments

TEXTS = [
    document("The Sun is a star.", "Sun"),
    document("=A flight to Zorvania,\nsoon.", "Zorvania"),
    {"text": "nothing here", "mentions": []},
    document("Jupiter has many moons.", "Jupiter"),
    document("We saw Zorvanya.", "Zorvanya"),
]
NEW = {"id": "-z", "name": "Zorvania", "description": "A small country."}


def test_evaluate_counts_links_on_null_labels_and_compares_versions(sample_kb, sample_path, run, tmp_path):
    labelled = [
        document("The Sun is a star.", "Sun", entity="Sun"),
        document("The Sun rose.", "Sun", entity=None),
    ]
    labelled += [document("A flight to Zorvania.", "Zorvania", entity="-z")]
    command = "evaluate", write_lines(tmp_path / "l.jsonl", labelled), "--kb", sample_path
    version = sample_kb.info()["version"]
    figures = json.loads(run(*command, "--json")[1])
    assert [figures[n] for n in ("linked", "linked_though_null", "precision", "f1")] == [2, 1, 0.5, 0.5]
    sample_kb.register([NEW])
    sample_kb.teach([document(text, "Sun", entity=None) for text in ("The Sun is a star.", "The Sun rose.")])
    figures = json.loads(run(*command, "--json", "--since", version)[1])
    assert (figures["since"]["precision"], figures["precision"]) == (0.5, 1)
    changes = [[(m["entity"], m["before"], m["after"]) for m in figures[n]] for n in ("gained", "lost")]
    assert changes == [[(None, "Sun", None), ("-z", None, "-z")], [("Sun", "Sun", None)]]
    assert "A flight to [Zorvania]." in run(*command, "--since", version)[1]
    assert [run(*command, "--since", absent)[0] for absent in (0, 99)] == [2, 2]


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_only_touched_documents_are_linked_again(sample_kb, sample_path, run, tmp_path, form):
    def link(name, *flags):
        status, output, _ = run(
            "link", texts, "--kb", sample_path, "--out", tmp_path / f"{name}.{form}", *flags
        )
        assert status == 0
        return dict(line.split(maxsplit=1) for line in output.splitlines())

    def diff(old, new):
        return json.loads(run("diff", tmp_path / f"{old}.{form}", tmp_path / f"{new}.{form}", "--json")[1])

    texts = write_lines(tmp_path / "texts.jsonl", TEXTS)
    link("old"), link("updated")
    sample_kb.register([NEW])
    sample_kb.delete("Sun")
    write_lines(texts, [*TEXTS, TEXTS[3]])
    assert link("updated", "--only-changed")["linked_again"] == "3"
    assert link("updated", "--only-changed")["linked_again"] == "0"
    link("full")
    assert diff("updated", "full")["entities"] == []
    changed = {e["id"]: (e["gained"] > 0, e["lost"]) for e in diff("old", "updated")["entities"]}
    assert (changed["-z"], changed["Sun"]) == ((True, 0), (False, 1))
    assert "Zorvania" in run("diff", tmp_path / f"old.{form}", tmp_path / f"full.{form}")[1]


def test_a_change_reaches_only_names_that_stand_together_and_mentions_without_an_exact_link(sample_kb):
    engine, since = sample_kb._engine, sample_kb.info()["version"]
    sample_kb.register([{"id": "new", "name": "Gold Coast Railway"}])
    affected = AffectedDocuments(engine.installed, engine.store.snapshot(), since)
    texts = "the railways of the Gold Coast", f"Gold was found on the coast, {'far ' * 9}from any railway."
    assert [affected.is_named_in(text) for text in (*texts, *texts, "a coast")] == [1, 0, 1, 0, 0]
    mentions = ("Gold", "Gold"), ("Gold", None), ("Gold Cost", "Gold")
    assert [affected.is_settled(*mention) for mention in mentions] == [True, False, False]


def test_a_change_reaches_a_text_that_has_only_an_irregular_form_of_the_name(sample_kb):
    engine = sample_kb._engine
    since = sample_kb.info()["version"]
    sample_kb.register([{"id": "new", "name": "Goose"}])
    affected = AffectedDocuments(engine.installed, engine.store.snapshot(), since)
    assert [affected.is_named_in(text) for text in ("two geese", "two ducks")] == [True, False]


def test_diff_tells_a_changed_link_and_refuses_what_is_not_linked(run, tmp_path):
    def linked(name, *ids):
        links = [id_ and {"id": id_, "name": id_, "score": 1} for id_ in ids]
        return write_lines(tmp_path / name, [document(f"A {n}", "A", link=x) for n, x in enumerate(links)])

    found = json.loads(
        run("diff", linked("1", "a", "a", None, "c"), linked("2", "b", None, "b", "c"), "--json")[1]
    )
    assert [found[kind] for kind in ("added", "removed", "changed", "unchanged")] == [1, 1, 1, 1]
    assert [(e["id"], e["gained"], e["lost"]) for e in found["entities"]] == [("a", 0, 2), ("b", 2, 0)]
    status, _, error = run("diff", tmp_path / "1", write_lines(tmp_path / "raw.jsonl", TEXTS))
    assert (status, "raw.jsonl" in error, "is not linked" in error) == (2, True, True)
