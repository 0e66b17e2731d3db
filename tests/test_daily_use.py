"""A user's ordinary days against a plain model: no step loses or hides what its user did not ask to remove.

KBEXPAND_EXAMPLES sets the number of runs, for a longer search.
"""

import itertools
import os
import shutil

import pytest
from helpers import document, quick, write_lines
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from plain_model import PlainModel

from kbexpand import InputError, KnowledgeBase
from kbexpand.kb.rollback import roll_back
from kbexpand.pipelines.expand import expand
from kbexpand.pipelines.ingest import ingest_records
from kbexpand.store.history import descends_from
from kbexpand.store.upkeep import compact_fully
from kbexpand.store.verify import faults

IDS = "abcde"
OFFERED = {"shop": "abc", "depot": "cd"}
"""The ids that each source's file may have. Both want one of them."""
ids = st.sampled_from(IDS)
surfaces = st.sampled_from(["nick0", "nick1", "nick2"])


class DailyUse(RuleBasedStateMachine):
    def __init__(self, path):
        super().__init__()
        self.path = path
        self.kb = KnowledgeBase(path)
        self.store = self.kb._engine.store
        self.model = PlainModel()
        self.writes = []
        """Of each write that can be undone: its first and last version, and the model before and after."""
        self.backups = []
        self.marks = []
        """Each history and version that was seen, and whether the present one descends from it."""
        self.numbers = itertools.count()

    def beside(self, name):
        return self.path.with_name(f"{name}{next(self.numbers)}")

    def write(self, in_model, in_kb):
        """Both must refuse, or neither."""
        before, version = self.model.copy(), self.kb.info()["version"]
        if not in_model():
            with pytest.raises((KeyError, InputError)):
                in_kb()
            assert self.kb.info()["version"] == version
            return
        self.model.forget_departed()
        returned = in_kb()
        if isinstance(returned, int):
            self.writes.append((returned, returned, before, self.model.copy()))
        elif self.kb.info()["version"] > version:
            self.writes.append((version + 1, self.kb.info()["version"], before, self.model.copy()))

    @initialize(merged=st.sampled_from(["ab", "ba", "da", "cd"]), synced=st.sampled_from([True, False]))
    def import_both_files_and_merge(self, merged, synced):
        """Most faults need a merge, so every run has one."""
        self.import_file("shop", {"a": 0, "b": 0, "c": 0}, sync=False)
        self.import_file("depot", {"d": 0}, sync=False)
        self.teach("nick0", merged[0])
        self.merge(*merged)
        if synced:
            self.import_file("shop", {id_: 0 for id_ in "abc" if id_ != merged[1]}, sync=True)

    @rule(source=st.sampled_from(list(OFFERED)), kept=st.integers(0, 2))
    def sync_a_file_of_one_row(self, source, kept):
        self.import_file(source, {OFFERED[source][kept % len(OFFERED[source])]: 0}, sync=True)

    @rule(id_=ids)
    def register_twice_and_undo_the_second(self, id_):
        self.register(id_, like_the_file=False)
        self.register(id_, like_the_file=False)
        self.undo(back=1, count=1)

    @rule(
        source=st.sampled_from(list(OFFERED)),
        prices=st.fixed_dictionaries({}, optional=dict.fromkeys("abcd", st.integers(0, 1))),
        sync=st.booleans(),
    )
    def import_file(self, source, prices, sync):
        prices = {id_: price for id_, price in prices.items() if id_ in OFFERED[source]}
        if not prices:
            return
        records = [{"id": id_, "name": source + id_, "attributes": {"price": n}} for id_, n in prices.items()]
        corpus = self.beside("corpus")
        ingest_records([write_lines(corpus.with_suffix(".jsonl"), records)], [], corpus, source)

        def in_kb():
            expand(corpus, self.path, sync=sync, force=True)
            for id_ in prices:
                assert self.kb.get(id_) or not self.model.follows(id_, source)

        self.write(lambda: self.model.import_file(source, prices, sync), in_kb)

    @rule(id_=ids, like_the_file=st.booleans())
    def register(self, id_, like_the_file):
        name = ("shop" if like_the_file else "mine") + id_
        entity = {"id": id_, "name": name, "attributes": {"price": 9}}
        self.write(lambda: self.model.register(id_, name, 9), lambda: self.kb.register([entity]))

    @rule(id_=ids)
    def rename(self, id_):
        name = f"edited{next(self.numbers)}"
        self.write(lambda: self.model.edit(id_, "edited name", name), lambda: self.kb.edit(id_, name=name))

    @rule(id_=ids)
    def add_alias(self, id_):
        alias = f"alias{next(self.numbers)}"
        self.write(
            lambda: self.model.edit(id_, ("alias", alias), alias),
            lambda: self.kb.edit(id_, add_aliases=[alias]),
        )

    @rule(old=ids, into=ids)
    def merge(self, old, into):
        self.write(lambda: self.model.merge(old, into), lambda: self.kb.merge(old, into))

    @rule(id_=ids)
    def delete(self, id_):
        self.write(lambda: self.model.delete(id_), lambda: self.kb.delete(id_))

    @rule(surface=surfaces, id_=ids)
    def teach(self, surface, id_):
        lesson = [document(surface, surface, entity=id_)]
        self.write(lambda: self.model.teach(surface, id_), lambda: self.kb.teach(lesson))

    @rule(surface=surfaces)
    def forget(self, surface):
        label_id = next((label.id for label in self.kb.labels() if label.text == surface), "absent")
        self.write(lambda: self.model.forget(surface), lambda: self.kb.forget(label_id))

    @rule(back=st.integers(1, 4), count=st.sampled_from([1, 1, 2]))
    def undo(self, back, count):
        undone = self.writes[-back:][:count]
        if not undone or any(one[1] >= other[0] for one, other in itertools.pairwise(undone)):
            return
        (first, _, before, _), (_, last, _, after) = undone[0], undone[-1]
        now = self.model.copy()
        try:
            version = roll_back(self.store, first, last, None).version
        except InputError as error:
            assert "whole" in str(error) or before.facts == after.facts
            assert before.facts == after.facts or now.may_refuse_undo(before, after), error
        else:
            self.model.undo(before, after)
            self.model.forget_departed()
            self.writes.append((version, version, now, self.model.copy()))

    @rule(by_copying=st.booleans())
    def back_up(self, by_copying):
        copy = self.beside("backup")
        if by_copying:
            shutil.copytree(self.path, copy)
        else:
            self.kb.backup(copy)
        # `backup` keeps only the newest version.
        kept = self.marks if by_copying else self.marks[-1:]
        self.backups.append((copy, self.model.copy(), list(self.writes) if by_copying else [], list(kept)))

    @rule(back=st.integers(1, 3))
    def restore(self, back):
        if not self.backups:
            return
        copy, model, writes, kept = self.backups[-back:][0]
        self.path.rename(self.beside("replaced"))
        shutil.copytree(copy, self.path)
        self.model, self.writes = model.copy(), list(writes)
        self.marks = [(mark, (mark, True) in kept) for mark, _ in self.marks]

    @rule()
    def compact(self):
        compact_fully(self.store)

    @invariant()
    def shows_what_the_model_has(self):
        view = self.store.snapshot()
        for id_ in IDS:
            entity = self.kb.get(id_)
            shown = entity and (
                entity.id,
                entity.name,
                entity.attributes["price"],
                {entity.name, *entity.aliases},
            )
            assert shown == self.model.get(id_)
            for name in shown[-1] if shown else ():
                assert entity.id in {view.fact(address, "id") for address in view.name_matches(name)}
        assert self.kb.info()["sources"] == self.model.sources()
        assert {label.text for label in self.kb.labels()} == self.model.labels().keys()
        for surface in ("nick0", "nick1", "nick2"):
            entity = self.model.get(self.model.labels().get(surface))
            labelled = [view.fact(address, "id") for address in view.labelled_as(surface)]
            assert labelled == ([entity[0]] if entity else [])
            if entity:  # Its row lists its labels.
                (label,) = view.labels_of(surface)
                assert view.fact(label, "id") in view.entity_row(entity[0]).layered.taught
        self.marks.append(((view.history, view.version), True))

    def teardown(self):
        newest = self.store.snapshot().dataset
        assert [(mark, descends_from(newest, *mark)) for mark, _ in self.marks] == self.marks
        assert list(faults(self.store)) == []
        shutil.rmtree(self.path.parent)


@pytest.mark.slow
@pytest.mark.usefixtures("empty_kb")
def test_no_step_loses_or_hides_what_its_user_did_not_ask_to_remove(tmp_path, tmp_path_factory):
    def machine():
        return DailyUse(shutil.copytree(tmp_path / "kb", tmp_path_factory.mktemp("days") / "kb"))

    examples = int(os.environ.get("KBEXPAND_EXAMPLES", "6"))
    # Shrinking a failure would take many minutes, and twenty steps can be read as they are.
    chosen = settings(quick, max_examples=examples, stateful_step_count=20, phases=[Phase.generate])
    run_state_machine_as_test(machine, settings=chosen)
