"""The scores. Nothing here imports JAX."""
