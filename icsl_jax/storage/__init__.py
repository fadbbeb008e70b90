"""A run on disk: its folder, its identity, its checkpoints and its log."""
