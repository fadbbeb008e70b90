"""Speed beside PyTorch. Run `python -m benchmarks --help`; docs/speed.md has the method."""
