"""One knowledge base of over a million real entities."""
