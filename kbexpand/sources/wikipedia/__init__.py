"""MediaWiki exports, read as entities, documents and redirects."""
