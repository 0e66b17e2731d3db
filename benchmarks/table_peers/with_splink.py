"""Give each row its likeliest entity by Splink, with one comparison for every column and no labels."""

import sys

import pandas as pd
import splink.comparison_library as compare
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

rows, catalogue = (pd.read_csv(path, dtype=str) for path in sys.argv[1:3])
columns = rows.columns.drop("id")
tables = [table.assign(**{c: table[c].str.lower() for c in columns}) for table in (rows, catalogue)]
comparisons = [compare.JaroWinklerAtThresholds(column, [0.95, 0.88, 0.7]) for column in columns]
settings = SettingsCreator(
    link_type="link_only",
    unique_id_column_name="id",
    comparisons=[comparison.configure(term_frequency_adjustments=True) for comparison in comparisons],
    probability_two_random_records_match=0.5 / len(catalogue),
)
database = DuckDBAPI()
registered = [
    database.register(table, dataset_display_name=name) for table, name in zip(tables, "ab", strict=True)
]
linker = Linker(registered, settings, log_level="ERROR")
linker.training.estimate_u_using_random_sampling(seed=0)
for rule in (block_on("name"), block_on(f"substr({columns[1]}, 1, 10)")):
    linker.training.estimate_parameters_using_expectation_maximisation(rule)
pairs = linker.inference.predict(threshold_match_probability=0.5).as_pandas_dataframe()
best = pairs.sort_values(["match_weight", "id_r"]).groupby("id_l")["id_r"].last()
rows.assign(match_id=rows["id"].map(best)).to_csv(sys.argv[-1], index=False)
