"""Confidences in intents and slots, and their fitting. It all works on NumPy arrays."""
