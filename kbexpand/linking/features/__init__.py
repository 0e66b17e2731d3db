"""What the scorer is told about each candidate, group by group. `table.py` lists the groups."""
