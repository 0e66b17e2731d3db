"""Fitting the scorer: afresh on a collection of many fields, or onward on a user's documents."""
