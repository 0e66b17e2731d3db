"""The recipes of the shipped span model and adapters. The scorer's is in recipes/."""
