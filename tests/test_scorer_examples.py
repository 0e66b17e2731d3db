"""What `train` teaches the scorer must agree with what the default was taught."""

import numpy as np
import pytest

from kbexpand import Entity
from kbexpand.model.features import COLUMN
from kbexpand.model.model import Model
from kbexpand.model.pretrained import ENGLISH_BASE
from kbexpand.training.scorer_examples import ExampleMaker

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
    maker, random = ExampleMaker(Model.untrained(ENGLISH_BASE), entities, []), np.random.default_rng(0)
    return [example for _ in range(60) for example in maker.examples([page(random)], random)]


def test_given_lists_that_lack_their_answer_count_for_little(examples):
    listed = [example for example in examples if example.features[:, COLUMN["given"]].any()]
    lacking = [not example.right.any() for example in listed]
    assert np.mean(lacking) > 0.05
    assert np.average(lacking, weights=[example.weight for example in listed]) < 0.01


def test_a_new_entity_is_the_answer_more_often_than_its_counted_namesake(examples):
    pairs = [(example.features[:, COLUMN["prior_unknown"]] > 0, example) for example in examples]
    won = [
        new[example.right].all()
        for new, example in pairs
        if example.right.any() and len(set(new[example.features[:, COLUMN["same_name"]] > 0])) == 2
    ]
    assert len(won) > 50 and np.mean(won) > 0.7
