"""What a knowledge base's labels say of other mentions, and which labels to ask for."""
