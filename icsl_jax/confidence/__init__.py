"""Confidences, the distance from train, and their fitting. It all works on NumPy arrays."""
