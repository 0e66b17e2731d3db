"""The heads that find place mentions and cluster them."""
