"""The default kind of model: an adapter on a frozen base."""
