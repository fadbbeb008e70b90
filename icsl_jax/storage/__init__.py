"""Runs and models on disk: their folders, which files are ours, and upgrading old formats."""
