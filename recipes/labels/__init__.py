"""Fitting the model that weighs labels, by simulating teaching on many fields."""
