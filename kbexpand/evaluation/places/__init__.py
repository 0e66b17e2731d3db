"""The figures of geoparsing: finding mentions, clustering them, and locating them."""
