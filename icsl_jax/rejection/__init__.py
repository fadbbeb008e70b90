"""Out-of-scope detection: a few signals, the rule that joins them, and its threshold. No JAX."""
