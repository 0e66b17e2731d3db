"""Saying in the text's words what set a mention's likeliest candidate apart from the runner-up."""
