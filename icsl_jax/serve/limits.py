"""What the server refuses, and how long it waits. docs/shipping.md states them."""

LARGEST_BODY = 1_000_000
"""Bytes."""
MOST_TEXTS = 1_000
LONGEST_TEXT = 10_000
"""Characters."""
MOST_RANKED = 1_000
MOST_WAITING_REQUESTS = 512
MOST_WAITING_CHARACTERS = 2_000_000
SECONDS_FOR_BODY = 30
SECONDS_OF_SILENCE = 10
"""For a client to send a whole header, or to take any more of its reply."""
MOST_ALLOWED = 10_000
