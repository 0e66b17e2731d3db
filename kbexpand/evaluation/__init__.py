"""How often linking is right."""
