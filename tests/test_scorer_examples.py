"""What `train` teaches the scorer must agree with what the default was taught."""

import numpy as np
import pytest

from kbexpand import Entity
from kbexpand.linking.features.table import COLUMN
from kbexpand.model.hub import ENGLISH_BASE
from kbexpand.model.kinds import untrained_model
from kbexpand.training.scorer.examples import Examples
from kbexpand.training.scorer.pages import PageTasks
from kbexpand.training.scorer.tasks import TaskLinker

NAMES = [first + last for first in ("Tar", "Bel", "Oru", "Kim") for last in ("vane", "dock", "mere")]
KINDS = {"river": "We swam in the {} at dawn.", "band": "{} played their new album live."}


def page(random):
    text, mentions = "", []
    for name in random.choice(NAMES, 6, replace=False):
        sentence = KINDS[kind := random.choice(list(KINDS))]
        start = len(text) + sentence.index("{")
        mentions.append({"start": start, "end": start + len(name), "entity": f"{name} ({kind})"})
        text += f"{sentence.format(name)} "
    return {"text": text, "mentions": mentions}


@pytest.fixture(scope="module")
def examples():
    entities = [
        Entity(id=f"{name} ({kind})", name=name, description=f"A {kind}.", counts={"made": {name: 5}})
        for name in NAMES
        for kind in KINDS
    ]
    tasks, random = PageTasks(entities, []), np.random.default_rng(0)
    linker = TaskLinker(untrained_model(ENGLISH_BASE))
    made = Examples.joined([linker.examples(tasks.varied([page(random)], random)) for _ in range(60)])
    return [(made.features[rows], made.right[rows]) for rows in map(made.rows, range(len(made)))]


def test_given_lists_seldom_lack_their_answer_and_open_mentions_sometimes_do(examples):
    lacking = {True: [], False: []}
    for features, right in examples:
        lacking[bool(features[:, COLUMN["given"]].any())].append(not right.any())
    assert len(lacking[True]) > 50
    assert np.mean(lacking[True]) < 0.01
    assert np.mean(lacking[False]) > 0.05


def test_a_new_entity_is_the_answer_more_often_than_its_counted_namesake(examples):
    won = []
    for features, right in examples:
        is_new = features[:, COLUMN["prior_unknown"]] > 0
        if right.any() and len(set(is_new[features[:, COLUMN["same_name"]] > 0])) == 2:
            won.append(is_new[right].all())
    assert len(won) > 50 and np.mean(won) > 0.7
