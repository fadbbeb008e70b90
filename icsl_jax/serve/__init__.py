"""The HTTP API and its page. Nothing here imports JAX. docs/shipping.md states its limits."""
