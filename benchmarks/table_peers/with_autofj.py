"""Give each row its entity by AutoFuzzyJoin, at its default target for precision."""

import sys

import pandas as pd
from autofj import AutoFJ

rows, catalogue = (pd.read_csv(path, dtype=str, keep_default_na=False) for path in sys.argv[1:3])
pairs = AutoFJ(n_jobs=1).join(catalogue, rows, "id")
best = pairs.groupby("id_r")["id_l"].first()
rows.assign(match_id=rows["id"].map(best)).to_csv(sys.argv[-1], index=False)
