"""Reading the unfinished training runs that earlier releases stored."""

from typing import Any


def upgrade_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    """Return a run's recipe without the settings that this release has dropped."""
    method = {name: value for name, value in recipe["method"].items() if name != "candidates"}
    return recipe | {"method": method}
