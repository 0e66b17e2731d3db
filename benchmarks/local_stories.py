"""Made-up documents that name a few places near one another, or just one.

The dev sets are mostly of famous places. Fitted on those alone, the weights would leave a village unlinked.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kbexpand import Document, Mention
from kbexpand.linking.places.site import kilometres
from kbexpand.store.store import Store

ENGLISH = ["The council met in {}. ", "She now lives in {}. ", "Crews came from {}. ", "We stopped at {}. "]
JAPANESE = ["{}に行きました。", "{}を見て回った。", "次は{}です。", "朝、{}に到着。"]
SPEAKING_ENGLISH = {"United States", "United Kingdom", "Canada", "Australia", "Ireland", "New Zealand"}
REACH = 50
"""Kilometres."""


def local_stories(kb: Path, count: int) -> Iterator[Document]:
    view = Store(kb).snapshot()
    table = view.entities("id", "name", "extras", "popularity", "lat", "lon").sort_by("id")
    ids, names = table["id"].to_pylist(), table["name"].to_pylist()
    attributes = [json.loads(extras)["attributes"] for extras in table["extras"].to_pylist()]
    points = np.stack([table[axis].to_numpy() for axis in ("lat", "lon")], axis=1)
    weights = np.sqrt(np.nan_to_num(table["popularity"].to_numpy(), nan=1) + 1)
    weights *= [own["kind"] not in ("country", "admin1", "admin2", "prefecture") for own in attributes]
    weights *= [0.1 if own["kind"] == "park" else 1 for own in attributes]  # Half of the Japanese pool.
    home = weights * [own.get("country", "Canada") in SPEAKING_ENGLISH for own in attributes]
    regions = {(names[n], a.get("country")): n for n, a in enumerate(attributes) if a["kind"] == "admin1"}
    random = np.random.default_rng(0)
    for anchor in random.choice(len(ids), count, p=home / home.sum()):
        near = weights * (kilometres(points, points[[anchor]])[:, 0] < REACH)
        chosen = [anchor, *random.choice(len(ids), random.integers(5), p=near / near.sum())]
        if region := regions.get((attributes[anchor].get("admin1"), attributes[anchor].get("country"))):
            chosen += [region] * (random.random() < 0.4)
            chosen += list(random.choice(len(ids), int(random.random() < 0.3), p=home**3 / (home**3).sum()))
        text, mentions = "", []
        for row in random.permutation(list(dict.fromkeys(chosen))):
            name = names[row] + "駅" * (attributes[row]["kind"] == "station" and names[row][-1] != "駅")
            if not regions and random.random() < 0.2:  # The aliases of GeoNames are mostly not English.
                aliases = view.entity_row(ids[row]).entity.aliases
                name = random.choice([name, *(a for a in aliases if name[-1] != "駅" or a[-1] == "駅")])
            before, after = random.choice(ENGLISH if regions else JAPANESE).split("{}")
            mentions.append(Mention(start=len(text + before), end=len(text + before + name), entity=ids[row]))
            text += before + name + after
        yield Document(text=text, mentions=mentions)
