"""The standard sets of news, Wikipedia and places, and the small cases."""
