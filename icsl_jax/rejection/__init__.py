"""Out-of-scope detection: a distance from train, and the threshold on it. It needs no JAX."""
