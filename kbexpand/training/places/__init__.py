"""Training the heads that find and cluster place mentions."""
