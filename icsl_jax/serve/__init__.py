"""The HTTP API and its page. Nothing here imports JAX."""
