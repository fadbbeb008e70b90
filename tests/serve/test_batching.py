"""The application in this process, on a model that waits to be let through."""

import asyncio
import threading
from types import SimpleNamespace

import httpx

from icsl_jax import Slot, Utterance
from icsl_jax.serve import limits, rasa
from icsl_jax.serve.batcher import Batcher
from icsl_jax.serve.routes import make_app


class HeldModel:
    spec = SimpleNamespace(labels=None)

    def __init__(self):
        self.batches, self.let_through = [], threading.Event()

    def warm_up(self):
        assert self.let_through.wait(60)

    def predict(self, texts, top_k):
        self.batches.append(texts)
        self.warm_up()
        return [Utterance(text) for text in texts]


def test_waiting_requests_share_a_batch_and_a_large_one_does_not_block_them():
    async def scenario():
        batcher = Batcher(model)
        requests = [["x" * 999] * 40, ["a"], ["b"]]
        tasks = []
        for texts in requests:
            tasks.append(asyncio.create_task(batcher.predict(texts, 0)))
            await asyncio.sleep(0.01)
        model.let_through.set()
        assert [[u.text for u in reply] for reply in await asyncio.gather(*tasks)] == requests

    model = HeldModel()
    asyncio.run(scenario())
    assert len(model.batches) > 5
    assert {"a", "b"} <= set(model.batches[1])


def test_health_waits_for_the_warm_up_and_a_full_queue_is_503(monkeypatch):
    async def scenario():
        app = make_app(model)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")
        async with app.router.lifespan_context(app), client:
            assert (await client.get("/health")).status_code == 503
            asking = [
                asyncio.create_task(client.post("/predict", json={"text": "a"})) for _ in range(9)
            ]
            refused = await next(asyncio.as_completed(asking))
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            model.let_through.set()
            assert {reply.status_code for reply in await asyncio.gather(*asking)} == {200, 503}
            assert (await client.get("/health")).status_code == 200

    monkeypatch.setattr(limits, "MOST_WAITING_REQUESTS", 2)
    model = HeldModel()
    asyncio.run(scenario())


def test_rasa_gets_its_fallback_and_the_canonical_value():
    slot = Slot(0, 3, "city", "NYC", 0.9, role="to", canonical="New York")
    unsure = Utterance("NYC", "a", (slot,), None, 0.3, out_of_scope=True, ranking=(("a", 0.3),))
    result = rasa.parse_result(unsure)
    assert [each["name"] for each in result["intent_ranking"]] == ["nlu_fallback", "a"]
    assert result["intent"]["name"] == "nlu_fallback"
    assert (result["entities"][0]["value"], result["entities"][0]["role"]) == ("New York", "to")
