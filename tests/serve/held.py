"""A real model whose network runs only when a test lets it."""

import asyncio
import threading
import time
from itertools import islice

import icsl_jax


class HeldRunner:
    def __init__(self, runner):
        self._runner, self._permits = runner, threading.Semaphore(0)
        self.calls = []
        """How many windows were in each call that has begun."""
        self.failure = None

    def __getattr__(self, name):
        return getattr(self._runner, name)

    def __call__(self, batches):
        """Batches that run side by side are one call."""
        batches = iter(batches)
        while together := list(islice(batches, self.calls_at_once)):
            self.calls.append(sum(int(batch.segments.max(axis=1).sum()) for batch in together))
            assert self._permits.acquire(timeout=60)
            if failure := self.failure:
                self.failure = None
                raise failure
            yield from self._runner(together)

    def allow(self, calls=10_000):
        self._permits.release(calls)

    async def has_begun(self, calls):
        await until(lambda: len(self.calls) >= calls)


def held_model(folder):
    """The model and its runner."""
    model = icsl_jax.load(folder)
    model._runner = HeldRunner(model._runner)
    return model, model._runner


async def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.001)
