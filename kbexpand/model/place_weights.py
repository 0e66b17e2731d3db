"""The signals' weights for a gazetteer's places, where they differ from the general ones.

`benchmarks/fit_places.py` fits them on the dev sets, and prints this table.
"""

PLACE_WEIGHTS = {
    "popularity": 0.03, "prior_unknown": 0.0, "same_name": 1.8, "same_key": 0.29, "known_name": 2.16,
    "surface_in_name": 0.93, "name_in_surface": 0.69, "ends_name": -0.04, "acronym": 1.48, "spelling": 0.5,
    "qualified": -0.26, "rest_in_text": 0.53, "name_in_text": 0.01, "long_form": 1.95, "elsewhere": 0.32,
    "coherence": 0.12, "mention": 2.5, "window": 1.48, "topic": 1.95, "surface_words": 1.56,
    "rivals": -0.26, "unmatched": -1.07, "other_words": -2.59, "bare_name": -0.59, "typo": 2.51,
    "name_words": -0.16, "other_long_form": -0.81, "description_words": 0.0, "description_words_near": 0.0,
    "mention_everywhere": 0.0, "coherence_near": 0.0, "place": -9.07, "population": 1.29, "aliases": 0.57,
    "country": 1.28, "region": 0.08, "county": 1.59, "town": 1.18, "unsaid_stop": -2.88, "named_spot": 1.63,
    "station": -0.03, "demonym": 5.63, "abbreviation": 5.31, "reworded": 3.31, "designated": 1.95,
    "after_owner": 7.0, "after_words": 0.64, "before_words": -0.27, "address": 2.69, "other_address": -2.78,
    "preferred": 4.0, "less_preferred": -2.5, "in_country": 0.39, "holds_others": 1.75,
    "same_country": 0.95, "share_1km": 2.0, "support_1km": 0.7, "share_60km": 2.5, "support_60km": 0.0,
    "share_400km": 0.05, "share_region": 2.04, "support_region": 0.24, "stray_spot": -1.71, "stray": -1.2,
    "around_town": -0.24, "respelt": 1.18, "own_place": 2.5,
}  # fmt: skip
