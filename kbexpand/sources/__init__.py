"""Users' files and Wikipedia exports, read as records; the corpus that holds them."""
