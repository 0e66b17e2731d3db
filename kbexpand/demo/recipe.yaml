# The default recipe, on the most linked entities alone.
extends: warm
rows: 20
