"""The recipe of the default scorer, on a collection small enough to fit in seconds."""

import numpy as np
import pytest
from helpers import NAMES, ROOT, document, linked_ids, write_lines

from kbexpand import KnowledgeBase
from kbexpand.model.kinds import untrained_model
from kbexpand.model.storage import load_model
from kbexpand.training.recipe import load_recipe
from kbexpand.training.run_folder import RunFolder
from kbexpand.training.scorer.collection import COLLECTION, Collection
from kbexpand.training.scorer.mixture import mixture
from kbexpand.training.worker import lone_worker

ENTITIES = [{"id": name, "name": name} for name in NAMES]
SHARES = {"birds": 1, "fish": 1, "only-scored": 0}
RAW = [document(f"{a} filler0 filler1 x-{b}", a, entity=a) for a, b in zip(NAMES, NAMES[::-1], strict=True)]
"""Here a name after a hyphen is never a mention."""


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, tiny_base):
    from kbexpand.training.scorer.run import fit_on_collection

    folder = tmp_path_factory.mktemp("collection")
    KnowledgeBase.create(folder / "kbs" / "names", tiny_base).register(ENTITIES)
    (folder / "tasks").mkdir()
    documents = [document(f"filler0 {name}", name, entity=name) for name in NAMES]
    for name in SHARES:
        write_lines(folder / "tasks" / f"{name}.jsonl", [{"documents": documents, "absent": NAMES[::2]}])
    pairs = [
        {"mention": f"{n} {word}", "name": n, "same": word == "ltd"} for n in NAMES for word in ("ltd", "bay")
    ]
    write_lines(folder / "name-pairs.jsonl", pairs)
    sets = [{"name": n, "kb": "names", "family": n, "share": s, "chooses": True} for n, s in SHARES.items()]
    write_lines(folder / "tasks" / "raw.jsonl", [{"documents": RAW}])
    sets.append({"name": "raw", "kb": "names", "family": None, "share": 1, "raw": True})
    COLLECTION.write(folder, sets=sets)
    recipe = load_recipe(str(ROOT / "recipes" / "scorer.yaml"))
    settings = recipe.scorer_fit
    settings.members = 2
    settings.draft.steps = 5
    settings.networks.steps = 80
    settings.mentions.steps = 40
    (folder / "run").mkdir()
    with lone_worker(untrained_model(tiny_base), recipe, folder=RunFolder(folder / "run")) as worker:
        fit_on_collection(folder, settings, worker)
    return Collection(folder), worker.output.trained


def test_a_scorer_that_is_fitted_afresh_links_what_is_present_and_not_what_is_absent(fitted, tmp_path):
    scorer = load_model(fitted[1]).scorer
    assert not scorer.is_default() and len(scorer.members) == 2 and 0 < scorer.threshold < 1
    kb = KnowledgeBase.create(tmp_path / "kb", fitted[1])
    kb.register(ENTITIES[:6])
    assert linked_ids(kb, *(document(f"filler1 {name}", name) for name in NAMES)) == NAMES[:6] + [None] * 6


def test_the_mention_model_learns_which_matches_are_no_mentions(fitted, tmp_path):
    kb = KnowledgeBase.create(tmp_path / "kb", fitted[1])
    kb.register(ENTITIES)
    assert list(filter(None, linked_ids(kb, {"text": "name2 filler0 filler1 x-name5"}))) == ["name2"]


def test_each_family_has_a_fold_and_a_set_with_no_share_stays_out_of_the_fit(fitted):
    collection = fitted[0]
    examples, folds, _ = mixture(collection, members=2)
    assert folds.tolist() == [0] * len(NAMES) + [1] * len(NAMES)
    assert np.bincount(folds, examples.weights) == pytest.approx([1, 1])
    assert not collection.examples(collection.sets[2]).exists()
