"""Sharing the model among requests.

Short requests and long ones wait in two lanes, which take turns. The short lane runs a whole batch
in its turn. The long lane runs one call of the network, so even a single text gives way.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from operator import attrgetter

from icsl_jax.data.record import Utterance
from icsl_jax.inference.decoding import Options
from icsl_jax.inference.predictor import Predictor

Text = str | Utterance
logger = logging.getLogger(__name__)
BATCH_CHARACTERS = 4_000
"""How much text is packed together. A longer text is a batch of its own."""
SHORT_REQUEST = 500
"""Characters."""
MOST_WAITING_REQUESTS, MOST_WAITING_CHARACTERS = 512, 2_000_000


class BusyError(Exception):
    """The queue is full."""


@dataclass(eq=False)
class _Request:
    texts: deque[Text]
    """Those that are in no batch yet."""
    size: int
    options: Options
    answered: "asyncio.Future[list[Utterance]]"
    predictions: list[Utterance] = field(default_factory=list)


class _Batch:
    """Texts that are packed together, each with its request."""

    def __init__(self, predictor: Predictor, members: list[tuple[_Request, Text]]) -> None:
        self._predictor, self._owners = predictor, [owner for owner, _ in members]
        self._steps = predictor.forward_in_steps([text for _, text in members])

    @property
    def waiting(self) -> set[_Request]:
        """The requests that still want it."""
        return {owner for owner in self._owners if not owner.answered.done()}

    def run(self, whole: bool) -> bool:
        """One call of the network, or all, on the model's thread. True once it has finished."""
        for outputs in self._steps:
            if outputs is not None:
                for owner, output in zip(self._owners, outputs, strict=True):
                    owner.predictions.append(self._predictor.decode(*output, owner.options))
            elif not whole:
                return False
        return True


class _Lane:
    """Its batches go in turn to the smallest requests and, so that none starves, to the oldest."""

    def __init__(self) -> None:
        self.queue: list[_Request] = []
        self.batch: _Batch | None = None
        self._by_size = False

    def take(self) -> Iterator[tuple[_Request, Text]]:
        self._by_size, size = not self._by_size, 0
        for request in sorted(self.queue, key=attrgetter("size")) if self._by_size else self.queue:
            while request.texts:
                if size and size + _size(request.texts[0]) > BATCH_CHARACTERS:
                    return
                size += _size(request.texts[0])
                yield request, request.texts.popleft()


class Batcher:
    """All but the model's own work runs on the event loop, so it needs no locks."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._model_thread = ThreadPoolExecutor(1)
        self._short, self._long = _Lane(), _Lane()
        self._waiting: set[_Request] = set()
        self._worker: asyncio.Task[None] | None = None
        self.is_warm = False

    async def warm_up(self) -> None:
        await asyncio.wrap_future(self._model_thread.submit(self._predictor.warm_up))
        self.is_warm = True
        logger.info("Ready.")

    async def predict(self, texts: Sequence[Text], options: Options) -> list[Utterance]:
        """Cancelling this drops what is left of its work, and frees its place in the queue."""
        if not texts:
            return []
        size = sum(map(_size, texts))
        is_full = len(self._waiting) >= MOST_WAITING_REQUESTS
        if is_full or size + sum(each.size for each in self._waiting) > MOST_WAITING_CHARACTERS:
            raise BusyError
        request = _Request(deque(texts), size, options, asyncio.get_running_loop().create_future())
        lane = self._short if size <= SHORT_REQUEST else self._long
        lane.queue.append(request)
        self._waiting.add(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await request.answered
        finally:
            self._waiting.remove(request)

    async def _work(self) -> None:
        while any(lane.queue or lane.batch for lane in (self._short, self._long)):
            await self._give_turn(self._short, whole=True)
            await self._give_turn(self._long, whole=False)

    async def _give_turn(self, lane: _Lane, whole: bool) -> None:
        lane.queue = [request for request in lane.queue if not request.answered.done()]
        if not (lane.batch and lane.batch.waiting):
            lane.batch = _Batch(self._predictor, list(lane.take())) if lane.queue else None
        if (batch := lane.batch) is None:
            return
        try:
            if await asyncio.wrap_future(self._model_thread.submit(batch.run, whole)):
                for request in batch.waiting:
                    if not request.texts:
                        request.answered.set_result(request.predictions)
                lane.batch = None
        except Exception as error:
            for request in batch.waiting:
                request.answered.set_exception(error)


def _size(text: Text) -> int:
    """Fields count too, since they wait in the same memory."""
    return len(text) + 1 if isinstance(text, str) else _size(text.text) + len(str(text.extra))
