"""The encoder, its heads and their weights."""
