"""What pretraining adds to an encoder: low-rank updates, and a reader of slots' texts."""
