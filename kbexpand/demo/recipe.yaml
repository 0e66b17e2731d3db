# The default recipe, with a B′ that leaves the rarer entities to the two encoders.
extends: warm
rows: 20
