"""Self-contained HTML pages. Nothing here imports JAX."""
