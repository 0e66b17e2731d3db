"""The signals' weights for a gazetteer's places, where they differ from the general ones.

`benchmarks/fit_places.py` fits them on the dev sets, and prints this table.
"""

PLACE_WEIGHTS = {
    "popularity": 0.04, "prior_unknown": 0.0, "same_name": 1.79, "same_key": 0.3, "known_name": 2.15,
    "surface_in_name": 0.91, "name_in_surface": 0.65, "ends_name": -0.04, "acronym": 1.48, "spelling": 0.5,
    "qualified": -0.25, "rest_in_text": 0.53, "name_in_text": 0.0, "long_form": 1.95, "elsewhere": 0.3,
    "coherence": 0.11, "mention": 2.52, "window": 1.5, "topic": 1.97, "surface_words": 1.54,
    "rivals": -0.24, "unmatched": -1.07, "other_words": -2.54, "bare_name": -0.59, "typo": 2.53,
    "name_words": -0.17, "other_long_form": -0.8, "description_words": 0.0, "description_words_near": 0.0,
    "mention_everywhere": 0.0, "coherence_near": 0.0, "place": -9.02, "population": 1.28, "aliases": 0.56,
    "country": 1.27, "region": 0.03, "county": 1.57, "town": 1.23, "unsaid_stop": -2.91, "named_spot": 1.62,
    "station": -0.06, "demonym": 5.61, "abbreviation": 5.28, "reworded": 3.3, "designated": 1.93,
    "after_owner": 7.0, "after_words": 0.69, "before_words": -0.2, "address": 2.68, "other_address": -2.78,
    "preferred": 4.0, "less_preferred": -2.5, "in_country": 0.38, "holds_others": 1.8, "same_country": 0.94,
    "near_next": 0.15, "share_60km": 2.7, "support_60km": 0.0, "share_400km": 0.02, "share_region": 2.03,
    "support_region": 0.25, "stray_spot": -1.73, "stray": -1.2, "around_town": -0.24, "respelt": 1.18,
    "own_place": 2.5,
}  # fmt: skip
