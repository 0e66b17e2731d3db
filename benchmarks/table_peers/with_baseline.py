"""Give each row the entity with the highest mean trigram cosine of the columns, and that score."""

import sys

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

rows, catalogue = (pd.read_csv(path, dtype=str, keep_default_na=False) for path in sys.argv[1:3])
columns = rows.columns.drop("id")
scores = 0
for column in columns:
    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3))
    trigrams.fit([*rows[column], *catalogue[column]])
    cosines = trigrams.transform(rows[column]) @ trigrams.transform(catalogue[column]).T
    scores += cosines.toarray() / len(columns)
rows["match_id"] = catalogue["id"].to_numpy()[scores.argmax(axis=1)]
rows["score"] = scores.max(axis=1)
rows.to_csv(sys.argv[-1], index=False)
