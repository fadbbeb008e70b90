"""How long a run is, and how far it has come."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    epoch: int
    epochs: int
    loss: float
    pieces_per_second: float
    seconds_left: float

    @property
    def place(self) -> str:
        return f"epoch {self.epoch}/{self.epochs} step {self.step}/{self.steps}"

    @property
    def pace(self) -> str:
        left = timedelta(seconds=round(self.seconds_left))
        return f"loss {self.loss:.3f}  {self.pieces_per_second:,.0f} pieces/s  {left} left"


@dataclass(frozen=True)
class Timeline:
    """Steps and epochs count from 1. The last epoch is cut short by `train.max_steps`."""

    steps_per_epoch: int
    steps: int

    def epoch_of(self, step: int) -> int:
        return (step - 1) // self.steps_per_epoch + 1

    def ends_epoch(self, step: int) -> bool:
        return step % self.steps_per_epoch == 0 or step == self.steps

    def epochs_done(self, step: int) -> int:
        return self.epoch_of(step) - (not self.ends_epoch(step))
