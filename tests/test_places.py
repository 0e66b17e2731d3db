"""Linking to places, with no trained head."""

import json

import pytest
from helpers import document, linked_ids, quick, write_lines
from hypothesis import given
from hypothesis import strategies as st

from kbexpand import Entity, InputError, KnowledgeBase, to_geojson
from kbexpand.text.names import normalise


def place(id_, name, lat, lon, kind="populated place", aliases=(), **attributes):
    location, attributes = {"lat": lat, "lon": lon}, {"kind": kind, **attributes}
    return {"id": id_, "name": name, "aliases": aliases, "location": location, "attributes": attributes}


TEXAS = {"admin1": "Texas", "country": "United States"}
FRANCE = {"admin1": "Île-de-France", "country": "France"}
PLACES = [
    place("paris-fr", "Paris", 48.85, 2.35, population=2_100_000, **FRANCE),
    place("paris-tx", "Paris", 33.66, -95.55, population=25_000, **TEXAS),
    place("reno-nv", "Reno", 39.53, -119.81, population=260_000, admin1="Nevada", country="United States"),
    place("reno-tx", "Reno", 33.66, -95.46, population=3000, **TEXAS),
    place("blossom", "Blossom", 33.66, -95.38, population=1500, **TEXAS),
    place("texas", "Texas", 31.2, -97.5, "admin1", country="United States", population=25_000_000),
    place("france", "France", 47.0, 2.0, "country", population=67_000_000),
    {"id": "lamar", "name": "Lamar County", "attributes": {"kind": "admin2", **TEXAS}},
    place("kyoto", "京都市", 35.01, 135.77, "city", ["京都"], prefecture="京都府"),
    place("nara", "奈良市", 34.68, 135.8, "city", ["奈良"], prefecture="奈良県"),
    place("nara-station", "奈良", 34.68, 135.82, "station", ["奈良駅"], prefecture="奈良県", city="奈良市")
    | {"members": ["node/1"]},
    place("shrine", "八幡宮", 36.32, 139.01, "place of worship"),
    place("takasaki", "高崎", 36.3, 139.0, "city", ["たかさき"]),
    place("chigasaki", "茅ヶ崎", 35.3, 139.4, "city"),
    *(place(f"shop{n}", "Corner Shop", 20 + n / 100, 10, "convenience") for n in range(150)),
    place("village", "Ulverby", 21.3, 10.001, population=900),
]


@pytest.fixture(scope="module")
def kb(tmp_path_factory):
    made = KnowledgeBase.create(tmp_path_factory.mktemp("places") / "kb")
    made.register(PLACES)
    return made


def found(kb, text, **options):
    mentions = kb.link([{"text": text}], **options)[0].mentions
    return [(text[m.start : m.end], m.link and m.link.id) for m in mentions]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("We flew to Paris.", ["paris-fr"]),
        ("The bus from Paris stops at Reno and at Blossom.", ["paris-tx", "reno-tx", "blossom"]),
        ("She left Paris, Texas for Paris, France.", ["paris-tx", "texas", "paris-fr", "france"]),
        ("We flew to Quuxington.", [None]),
        ("奈良に着いて、ＪＲ関西線の奈良駅で降りた。", ["nara", None, "nara-station"]),
    ],
)
def test_size_neighbours_and_addresses_decide_between_namesakes(kb, text, ids):
    assert [id_ for _, id_ in found(kb, text)] == ids


@pytest.mark.parametrize(
    ("text", "surface", "id_"),
    [
        ("A fire in Paris, Tex., is out.", "Paris", "paris-tx"),
        ("A fire in Paris, Tex., is out.", "Tex.", "texas"),
        ("The French voted.", "French", "france"),
        ("Police in Lamar Co. met.", "Lamar Co.", "lamar"),
        ("高崎八幡宮に参った。", "高崎八幡宮", "shrine"),
        ("奈良八幡宮に参った。", "奈良八幡宮", None),
    ],
)
def test_a_place_answers_to_the_forms_that_people_write(kb, text, surface, id_):
    assert linked_ids(kb, document(text, surface)) == [id_]


def test_a_common_name_keeps_the_bearer_next_to_the_other_places(kb):
    (linked,) = kb.link([document("The Corner Shop in Ulverby.", "Corner Shop", "Ulverby")], top_k=1)
    assert linked.mentions[0].alternatives[0].id == "shop130"


def test_a_box_or_a_point_is_preferred_but_is_no_filter(kb):
    for wish in (
        {"bbox": [-100, 30, -90, 35]},
        {"near": {"lat": 33, "lon": -96}},
        {"bbox": [170, 0, -90, 60]},
    ):
        assert found(kb, "We flew to Paris.", **wish) == [("Paris", "paris-tx")]
        assert found(kb, "We flew to Paris, France.", **wish) == [("Paris", "paris-fr"), ("France", "france")]
    assert found(kb, "At the Corner Shop.", near={"lat": 20.83, "lon": 10}) == [("Corner Shop", "shop83")]
    with pytest.raises(InputError, match="bbox: its south is above its north"):
        kb.link([], bbox=[0, 10, 1, 5])


def test_names_are_found_in_text_without_spaces(kb):
    assert found(kb, "東京都から昨日京都へ。京、都は別。") == [("東京都", None), ("京都", "kyoto")]
    assert found(kb, "東京都") == [("東京都", None)] and found(kb, "京都駅へ") == [("京都駅", None)]
    assert found(kb, "他去了京都玩") == [("京都", "kyoto")]
    spelt = found(kb, "😀髙﨑と茅が崎と茅ケ崎とﾀｶｻｷ")
    assert spelt == [
        ("髙﨑", "takasaki"),
        ("茅が崎", "chigasaki"),
        ("茅ケ崎", "chigasaki"),
        ("ﾀｶｻｷ", "takasaki"),
    ]


@pytest.mark.parametrize(
    "spellings",
    [
        "霞ヶ関 霞ケ関 霞が関 霞ガ関 霞ｹ関",
        "御茶ノ水 御茶の水 御茶之水",
        "ＪＲ難波 jr難波",
        "葛\U000e0100飾 葛飾",
    ],
)
def test_mixed_spellings_are_one_name(spellings):
    assert len(set(map(normalise, spellings.split()))) == 1


@quick
@given(st.lists(st.sampled_from(["茅", "ケ", "ヶ", "の", "髙", "カラオケ", " ", "・", "Ab"]), min_size=1))
def test_a_names_key_begins_with_the_key_of_its_first_words(words):
    name, front = "東" + "".join(words), "東" + "".join(words[:-1])
    cuts_katakana = front[-1] in "ケヶ" and words[-1][0] in "ケヶカ"
    assert cuts_katakana or normalise(name).startswith(normalise(front))


def test_place_mentions_gain_a_type_and_a_cluster_unless_they_have_their_own(kb):
    asked = document("奈良駅、奈良、そして奈良駅", "奈良駅")
    asked["mentions"] += [{"start": 4, "end": 6, "type": "mine"}, {"start": 10, "end": 13}]
    first, second, third = kb.link([asked], explain=True)[0].mentions
    assert [(m.type, m.cluster) for m in (first, second, third)] == [
        ("FAC_NAME", 0),
        ("mine", 1),
        ("FAC_NAME", 0),
    ]
    assert first.link == third.link and first.link.explanation["place"]


def test_a_registered_place_is_linked_however_far_and_duplicates_only_a_near_one(kb):
    heron = {"name": "Blue Heron", "location": {"lat": -40, "lon": 2}}
    assert not kb._engine.register(
        [Entity(id="heron", **heron), Entity(id="paris-id", **heron | {"name": "Paris"})]
    )[1]
    assert found(kb, "We ate at Blue Heron, far from Reno and Blossom.")[0] == ("Blue Heron", "heron")
    assert kb._engine.register([Entity(id="twin", **heron)])[1]["twin"][0].id == "heron"
    for id_ in ("heron", "twin", "paris-id"):
        kb.delete(id_)


def test_geojson_has_the_located_links_and_credits_openstreetmap(kb, run, tmp_path):
    documents = [{"id": "a", "text": "奈良駅で降りた。"}, {"text": "Police in Lamar County, Texas met."}]
    path = write_lines(tmp_path / "d.jsonl", documents)
    status, out, _ = run(
        "link", path, "--kb", kb._engine.store.path, "--format", "geojson", "--near", "-34.7,135.8"
    )
    collection = json.loads(out)
    assert (status, collection) == (0, to_geojson(kb.link(documents, near={"lat": -34.7, "lon": 135.8})))
    station, texas = collection["features"]
    assert station["geometry"] == {"type": "Point", "coordinates": [135.82, 34.68]}
    assert [(f["properties"]["document"], f["properties"]["text"]) for f in (station, texas)] == [
        ("a", "奈良駅"),
        (1, "Texas"),
    ]
    assert (
        "OpenStreetMap contributors" in collection["attribution"] and "attribution" not in texas["properties"]
    )


def test_evaluate_ranks_and_locates_places(kb, run, tmp_path):
    labelled = [
        document("奈良駅で降りた。", "奈良駅", osm=["way/9", "node/1"]),
        document("In Quuxington.", "Quuxington", osm=["node/2"]),
        document("We flew to Paris.", "Paris", entity="paris-tx"),
        document("The French voted.", "French", entity="france"),
    ]
    arguments = "evaluate", write_lines(tmp_path / "d.jsonl", labelled), "--kb", kb._engine.store.path
    known, everything = json.loads(run(*arguments, "--json")[1])["locating"].values()
    assert [known[name] for name in ("places", "recall@1", "recall@5", "median_error_km")] == [3, 2 / 3, 1, 0]
    assert (known["within_161_km"], everything["accuracy"], everything["recall@100"]) == (2 / 3, 0.75, 0.75)
    linkers = json.loads(run(*arguments, "--baselines", "--json")[1])
    assert linkers["exact name, in the KB"]["recall@5"] == pytest.approx(1 / 3)
    assert linkers["name cosine, in the KB"]["recall@10"] == 1
    assert "within_161_km" in run(*arguments)[1]
