"""Pretrained encoders: the transformer, and a file for each family of checkpoints."""
