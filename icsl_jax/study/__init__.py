"""Many runs: studies, and comparisons between runs. Nothing here imports JAX."""
