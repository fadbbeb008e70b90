"""What a run tells whoever is watching it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    epoch: int
    epochs: int
    loss: float
    pieces_per_second: float
    seconds_left: float
