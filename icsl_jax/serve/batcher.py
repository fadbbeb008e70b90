"""Sharing the model among requests: whatever waits when the model comes free is one batch."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from icsl_jax.data.record import Utterance
from icsl_jax.inference.predictor import Predictor
from icsl_jax.serve import limits

BATCH_CHARACTERS = 4_000
"""A large request goes through in turns of this much, so that small ones can pass it."""


class BusyError(Exception):
    """The queue is full."""


@dataclass
class _Request:
    texts: deque[str]
    top_k: int
    answered: "asyncio.Future[list[Utterance]]"
    predictions: list[Utterance] = field(default_factory=list)


class Batcher:
    """All but the model's own work runs on the event loop, so it needs no locks."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._model_thread = ThreadPoolExecutor(1)
        self._waiting: deque[_Request] = deque()
        self._characters = 0
        self._worker: asyncio.Task[None] | None = None
        self.is_warm = False

    async def warm_up(self) -> None:
        await asyncio.wrap_future(self._model_thread.submit(self._predictor.warm_up))
        self.is_warm = True

    async def predict(self, texts: Sequence[str], top_k: int) -> list[Utterance]:
        if not texts:
            return []
        size = sum(map(_size, texts))
        if (
            len(self._waiting) >= limits.MOST_WAITING_REQUESTS
            or self._characters + size > limits.MOST_WAITING_CHARACTERS
        ):
            raise BusyError
        request = _Request(deque(texts), top_k, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._characters += size
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await request.answered

    async def _work(self) -> None:
        while self._waiting:
            owners, texts = self._take_batch()
            top_k = max(owner.top_k for owner in owners)
            running = self._model_thread.submit(self._predictor.predict, texts, top_k=top_k)
            try:
                predictions = await asyncio.wrap_future(running)
            except Exception as error:
                for owner in owners:
                    if not owner.answered.done():
                        owner.answered.set_exception(error)
                continue
            for owner, prediction in zip(owners, predictions, strict=True):
                ranking = (prediction.ranking or ())[: owner.top_k] if owner.top_k else None
                owner.predictions.append(
                    replace(prediction, ranking=ranking) if top_k else prediction
                )
            for owner in owners:
                if not owner.texts and not owner.answered.done():
                    owner.answered.set_result(owner.predictions)

    def _take_batch(self) -> tuple[list[_Request], list[str]]:
        """One text from each waiting request in turn."""
        owners, texts, size = [], [], 0
        while self._waiting and size < BATCH_CHARACTERS:
            request = self._waiting.popleft()
            owners.append(request)
            texts.append(request.texts.popleft())
            size += _size(texts[-1])
            if request.texts:
                self._waiting.append(request)
        self._characters -= size
        return owners, texts


def _size(text: str) -> int:
    return len(text) + 1
