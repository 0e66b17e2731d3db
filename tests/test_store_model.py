"""The store against a plain dictionary, under any order of writes, upkeep, rollbacks and swaps."""

import shutil

import numpy as np
import pytest
from helpers import quick
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from kbexpand import Entity, InputError
from kbexpand.kb.rollback import roll_back
from kbexpand.store import snapshot, store, upkeep
from kbexpand.store.changes import Feed
from kbexpand.store.repair import repair
from kbexpand.store.rows import Redirect, Row, Vectors
from kbexpand.store.store import Change, Store

IDS = ["a", "A", "b/../c", "d' OR '1'='1", "東\n京", "%", "g", "h"]
MARK, REDIRECT = "deleted", "merged"
VALUES = st.dictionaries(st.sampled_from(IDS), st.sampled_from(["x", "y", "w", MARK, REDIRECT, None]))


def row(id_, value):
    if value in (MARK, REDIRECT):
        return Row(id_, "online", None, redirect=Redirect(redirect="z") if value == REDIRECT else None)
    return Row(id_, "job", Entity(id=id_, name=value), Vectors(description=np.ones(64, np.float32)))


def value_of(row):
    return row.entity.name if row.entity else REDIRECT if row.redirect else MARK


def change(before, after):
    was, is_ = (value not in (None, MARK, REDIRECT) for value in (before, after))
    if before == after or {before, after} == {None, MARK}:
        return None
    return ("changed" if was else "added") if is_ else "merged" if after == REDIRECT else "removed"


class StoreAndDictionary(RuleBasedStateMachine):
    def __init__(self, path):
        super().__init__()
        self.path, self.stores = path, [Store(path), Store(path)]
        self.expected, self.history = {}, {0: {}}
        self.history[self.stores[0].snapshot().version], self.backups = {}, []
        self.back_up()

    @rule(writer=st.integers(0, 1), values=VALUES)
    def write(self, writer, values):
        self.write_to(self.stores[writer], values)

    def write_to(self, store, values):
        rows = [row(id_, value) for id_, value in values.items() if value]
        store.write(lambda _: Change(rows, [id_ for id_ in values if not values[id_]]))
        self.expected = {id_: value for id_, value in (self.expected | values).items() if value}

    @rule(chore=st.sampled_from([upkeep.keep_up, upkeep.reclaim, upkeep.clean_up]))
    def keep_up(self, chore):
        chore(self.stores[0])

    @rule(lose_shards=st.booleans())
    def restart(self, lose_shards):
        if lose_shards:
            shutil.rmtree(self.path / "shards", ignore_errors=True)
        self.stores[1] = Store(self.path)

    @rule()
    def back_up(self):
        self.backups.append((shutil.copytree(self.path, self.beside()), self.expected, dict(self.history)))

    @rule(data=st.data(), writes=st.lists(VALUES, max_size=4))
    def swap_in_a_backup_or_a_rebuilt_folder(self, data, writes):
        """The first backup is the empty knowledge base. Neither store looks until the writes are done."""
        backup, self.expected, history = data.draw(st.sampled_from(self.backups))
        self.path.rename(self.beside())
        other, self.history = Store(shutil.copytree(backup, self.path)), dict(history)
        for values in writes:
            self.write_to(other, values)

    def beside(self):
        return self.path.with_name(f"kb{len(list(self.path.parent.iterdir()))}")

    @rule(data=st.data())
    def roll_back(self, data):
        first, last = sorted(data.draw(st.lists(st.sampled_from(list(self.history)), min_size=2, max_size=2)))
        if first < last:
            old, new = self.history[first], self.history[last]
            due = [id_ for id_ in IDS if old.get(id_) not in (new.get(id_), self.expected.get(id_))]
            overwritten = any(self.expected.get(id_) != new.get(id_) for id_ in due)
            refusal = "cannot be undone whole" if overwritten else "nothing to undo" if old == new else None
            try:
                roll_back(self.stores[1], first + 1, last, None)
            except InputError as error:
                assert refusal and refusal in str(error)
            else:
                assert not overwritten
                undone = {id_: old.get(id_) for id_ in due}
                self.expected = {id_: value for id_, value in (self.expected | undone).items() if value}

    @rule(data=st.data())
    def follow_changes(self, data):
        since, feed, cursor, listed = (
            data.draw(st.sampled_from(list(self.history))),
            Feed(),
            "",
            [],
        )
        while cursor is not None:
            page = feed.page(self.stores[0].snapshot(), since, 3, cursor)
            cursor, listed = page["next"], listed + [(c["id"], c["change"]) for c in page["changes"]]
        changes = ((id_, change(self.history[since].get(id_), self.expected.get(id_))) for id_ in IDS)
        assert sorted(listed) == sorted(pair for pair in changes if pair[1])

    @invariant()
    def agrees(self):
        for view in (each.snapshot() for each in self.stores):
            assert sorted((r.id, value_of(r)) for r in view.scan()) == sorted(self.expected.items())
            assert {id_: value_of(r) for id_, r in view.get(IDS).items()} == self.expected
            named = {view.fact(address, "id"): name for name in "xyw" for address in view.name_matches(name)}
            assert named == {id_: value for id_, value in self.expected.items() if len(value) == 1}
            (nearest,) = view.nearest(np.ones((1, 64), np.float32), 10)
            assert len(view) == len(nearest) == len(named)
        self.history[view.version] = self.expected

    def teardown(self):
        assert list(repair(self.path)) == []


@pytest.mark.slow
@pytest.mark.usefixtures("empty_kb")
def test_the_store_agrees_with_a_dictionary(tmp_path, tmp_path_factory, monkeypatch):
    for module, name, size in (
        (upkeep, "FAN_IN", 2),
        (snapshot, "SAVED_SHARD_ROWS", 3),
        (store, "SAVED_SHARD_ROWS", 3),
    ):
        monkeypatch.setattr(module, name, size)

    def machine():
        return StoreAndDictionary(shutil.copytree(tmp_path / "kb", tmp_path_factory.mktemp("model") / "kb"))

    run_state_machine_as_test(machine, settings=settings(quick, max_examples=10, stateful_step_count=25))
