"""Users' text comes back from a spreadsheet as it was, and cannot command a terminal or stall linking."""

import base64
import io
import logging
import random
import sys

import pytest
from helpers import quick, write_lines
from hypothesis import example, given
from hypothesis import strategies as st

from kbexpand import Document, Entity, InputError
from kbexpand.cli import formats
from kbexpand.cli.printing import show
from kbexpand.model.transformer import Transformer
from kbexpand.records.options import LinkOptions
from kbexpand.sources.inputs.entities import read_entities

ESCAPES = "\x1b]0;title\x07\x9b2J\r"
TEXTS = st.text("'=-@a |;\"[]#\t\r\n", min_size=1, max_size=5)
NAMES = TEXTS.map(lambda text: " ".join(text.split())).filter(bool)


@quick
@given(NAMES, st.lists(NAMES, max_size=2), TEXTS)
@example("@home", ["-ism", "b"], "+ ")
@example("'t Hooft", ["'=a"], "'")
@example("'-ish", ["a; b"], "One\r\nline ")
def test_a_draft_comes_back_from_csv_as_it_was(tmp_path, name, aliases, before):
    sentence = {"text": before + name, "start": len(before), "end": len(before + name)}
    draft = Entity(id=name, name=name, aliases=aliases, sentences=[sentence], counts={"suggest": {name: 1}})
    path = tmp_path / "drafts.csv"
    path.write_bytes(formats.drafts_as_csv([draft]))
    assert [entity for _, entity in read_entities([path])] == [draft]


@quick
@given(TEXTS)
@example("'=a")
@example("'t Hooft")
def test_a_link_comes_back_from_csv_as_it_was(tmp_path, text):
    mention = {"start": 0, "end": len(text), "link": {"id": text, "name": text, "score": 1}}
    writer = formats.LinkWriter("csv", LinkOptions(), formats.Copied())
    path = tmp_path / "links.csv"
    path.write_bytes(writer.header() + writer.lines([Document(id=text, text=text, mentions=[mention])]))
    (written,) = formats.read_output(path)
    assert (written.id, written.mentions) == (text, [(0, len(text), text, text, text)])


def is_harmless(text):
    return "title" in text and set(text).isdisjoint("\x1b\x07\x9b") and "\r" not in text.replace("\r\n", "")


def test_no_message_carries_escape_codes(run, capfd, empty_kb, tmp_path):
    path = write_lines(tmp_path / "d.jsonl", [{"text": "a", "mentions": [{"link": {ESCAPES: 1}}]}])
    named = path.rename(tmp_path / f"{ESCAPES}.jsonl")
    assert is_harmless(run("link", named, "--kb", tmp_path / "kb")[2])
    with pytest.raises(InputError) as raised:
        empty_kb.register([{"id": "a", "name": "A", ESCAPES: 1}])
    assert is_harmless(str(raised.value))
    assert is_harmless(run("diff", "a", "b", f"--{ESCAPES}")[2])
    logging.getLogger("kbexpand.sources").warning("kept as attributes: %s", ESCAPES)
    assert is_harmless(capfd.readouterr().err)
    show({ESCAPES: {ESCAPES: ESCAPES}})
    assert is_harmless(capfd.readouterr().out)


class Terminal(io.BytesIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_data_carries_escape_codes_into_a_file_but_not_to_a_terminal(run, empty_kb, tmp_path, form):
    documents = [{"id": ESCAPES, "text": "a", "mentions": [{"start": 0, "end": 1}]}]
    command = "link", write_lines(tmp_path / "d.jsonl", documents), "--kb", tmp_path / "kb", "--format", form
    assert "\x9b" in run(*command)[1]
    terminal = io.TextIOWrapper(Terminal())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        run(*command)
    assert is_harmless(terminal.buffer.getvalue().decode())


@pytest.mark.parametrize(
    "line",
    [base64.b64encode(random.Random(0).randbytes(30_000)).decode(), "、あ" * 2000],
    ids=["base64", "repeats"],
)
def test_the_encoder_does_not_read_all_of_a_long_line_with_no_words(sample_kb, monkeypatch, line):
    def counted(self, batch, *others):
        tokens.append(len(batch.words))
        return layer_outputs(self, batch, *others)

    tokens, layer_outputs = [], Transformer.layer_outputs
    monkeypatch.setattr(Transformer, "layer_outputs", counted)
    text = f"{line}\n\nMercury is the planet nearest to the Sun."
    (linked,) = sample_kb.link([{"text": text}])
    assert [text[m.start : m.end] for m in linked.mentions if m.link] == ["Mercury", "Sun"]
    assert 0 < sum(tokens) < len(line) / 4
