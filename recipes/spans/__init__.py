"""The texts from which the default span models learn."""
