"""From files to batches of arrays. Nothing here imports JAX."""
