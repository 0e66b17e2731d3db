"""The recipe of the default ED model and of the encoders' adapters."""
