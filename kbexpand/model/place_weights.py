"""The signals' weights for a gazetteer's places, where they differ from the general ones.

`benchmarks/fit_places.py` fits them on the dev sets, and prints this table.
"""

PLACE_WEIGHTS = {
    "place": -6.0, "population": 0.7, "aliases": 0.3, "country": 3.0, "region": 1.0, "town": 0.5,
    "unsaid_stop": -2.0, "demonym": 4.0, "reworded": 3.0, "designated": 1.0, "after_owner": 3.0,
    "after_words": 1.0, "address": 3.0, "other_address": -3.0, "known_name": 2.5,
    "in_named_area": 1.0, "holds_others": 1.0, "support_60km": 0.5, "support_region": 0.5, "same_country": 1.0,
    "preferred": 3.0, "less_preferred": -2.5,
}  # fmt: skip
