"""Comparing the cells of a table's row with the attributes of its candidates."""
