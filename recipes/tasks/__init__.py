"""The tasks that the default scorer learns from."""
