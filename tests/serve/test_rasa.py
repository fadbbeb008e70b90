"""Rasa's route. What is expected of payloads is what a Rasa 3.6 server with an NLU model gives."""

import asyncio
from dataclasses import replace

import httpx
import pytest

import icsl_jax
from icsl_jax import Slot, Utterance
from icsl_jax.confidence.calibration import Calibration
from icsl_jax.data.labels import Labels
from icsl_jax.serve import rasa
from icsl_jax.serve.gate import LARGEST_BODY
from icsl_jax.serve.routes import make_app


@pytest.fixture(scope="module")
def model(exported):
    return icsl_jax.load(exported)


def post(model, route=rasa.ROUTE, token=None, **request):
    async def ask():
        transport = httpx.ASGITransport(make_app(model, token))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.post(route, **request)

    return asyncio.run(ask())


def parsed(model, ranking, policy="joined", **more):
    """The reply for a prediction of the first of `ranking`, unless `more` says otherwise."""
    labels = Labels(tuple(sorted(ranking)), (), policy)
    network = replace(model.spec.network, labels=labels)
    spec = replace(model.spec, network=network, calibration=Calibration(threshold=0.4))
    ranked = tuple(ranking.items())[: rasa.top_k(labels)]
    prediction = Utterance("NYC now", ranked[0][0], (), None, ranked[0][1], ranking=ranked)
    return rasa.parse_result(replace(prediction, **more), spec)


def pairs(ranking, key="name"):
    return [(each[key], each["confidence"]) for each in ranking]


@pytest.mark.parametrize(
    ("token", "content", "status"),
    [
        ("sésame", '{"token": "sésame", "text": "hello", "message_id": null}', 200),
        ("1234", '{"token": 1234, "text": "hello", "message_id": 7}', 200),
        ("sesame", '{"token": "sesame"}', 400),
        ("sesame", '{"token": "other", "text": "/affirm"}', 401),
        ("None", '{"token": null, "text": "hello"}', 401),
        ("sesame", '{"token": ["sesame"], "text": "hello"}', 401),
        ("sesame", '{"token": "\\ud800", "text": "hello"}', 401),
        ("sesame", '["sesame"]', 401),
        ("sesame", "[" * 100_000, 401),
        ("sesame", b"\xff", 401),
        ("sesame", " " * (LARGEST_BODY + 1), 413),
    ],
    ids=range(11),
)
def test_the_token_may_be_in_the_body(model, token, content, status):
    assert post(model, token=token, content=content).status_code == status


def test_other_routes_take_no_token_from_the_body(model):
    body = {"token": "sesame", "text": "hello"}
    assert post(model, "/predict", "sesame", json=body).status_code == 401


def test_a_payload_is_unpacked_whole(model):
    intent = {"name": "inform", "confidence": 1.0}
    entity = {"entity": "city", "value": "Oslo", "start": 7, "end": 23}
    assert post(model, json={"text": ' /inform{"city": "Oslo"}\n'}).json() == {
        "text": '/inform{"city": "Oslo"}',
        "intent": intent,
        "entities": [entity | {"extractor": "RegexMessageHandler"}],
        "intent_ranking": [intent],
    }


@pytest.mark.parametrize(
    ("text", "name", "confidence", "entities"),
    [
        ("/session_start", "session_start", 1, []),
        ("/a+b", "a+b", 1, []),
        ("/faq/name", "faq/name", 1, []),
        ("/ two words ", "two words", 1, []),
        ("/a@0.25", "a", 0.25, []),
        ("/a@7", "a", 1, []),
        ("/a@0.1.2", "a", 0, []),
        ('/a@high{"n": 1}', "a", 1, []),
        ('/a@.5{"n": 1} and more', "a", 0.5, [("n", 1)]),
        ('/a {"n": [1, [2]], "m": []}', "a", 1, [("n", 1), ("n", [2])]),
        ('/a{"n": {"to": "é"}, "m": null}', "a", 1, [("n", {"to": "é"}), ("m", None)]),
        ("/a{'n': 1}", "a", 1, []),
        ('/a{"n": 1', "a", 1, []),
        ('/a{"n":\n1}', "a", 1, []),
        # These are our own answers, to what a reply in JSON cannot hold.
        ('/a{"n": NaN}', "a", 1, []),
        ('/a{"n": 1e999}', "a", 1, []),
        ('/a{"n": "\\ud800"}', "a", 1, []),
        pytest.param('/a{"n": ' + "[" * 990 + "]" * 990 + "}", "a", 1, [], id="deep"),
    ],
)
def test_each_form_of_payload(model, text, name, confidence, entities):
    reply = post(model, json={"text": text}).json()
    assert reply["intent"] == {"name": name, "confidence": confidence}
    assert [(each["entity"], each["value"]) for each in reply["entities"]] == entities


@pytest.mark.parametrize("text", ["/", "/@1", '/{"n": 1}', "fly /affirm"])
def test_what_is_no_payload_goes_to_the_model(model, text):
    ranking = post(model, json={"text": text}).json()["intent_ranking"]
    assert {each["name"] for each in ranking} >= set(model.spec.labels.intents)


def test_a_blank_text_has_no_intent(model):
    reply = post(model, json={"text": " "}).json()
    assert (reply["intent"], reply["intent_ranking"]) == ({"name": None, "confidence": 0.0}, [])


def test_rasa_gets_its_fallback_and_the_canonical_value(model):
    slot = Slot(0, 3, "city", "NYC", 0.9, role="to", canonical="New York")
    result = parsed(model, {"a": 0.3}, slots=(slot,), out_of_scope=True)
    assert pairs(result["intent_ranking"]) == [("nlu_fallback", 0.4), ("a", 0.3)]
    assert result["intent"] == result["intent_ranking"][0]
    expected = {"value": "New York", "role": "to", "confidence_role": 0.9}
    assert result["entities"][0].items() >= expected.items()
    assert result["entities"][0]["processors"] == ["EntitySynonymMapper"]
    assert result["text_tokens"] == [(0, 3), (4, 7)]
    assert "response_selector" not in result


def test_sets_are_spelt_with_a_plus_throughout(model):
    result = parsed(model, {"b#a": 0.6, "a": 0.2, "c+d": 0.1})
    assert pairs(result["intent_ranking"]) == [("b+a", 0.6), ("a", 0.2), ("c+d", 0.1)]
    assert result["intent"] == result["intent_ranking"][0]


def test_a_set_under_multi_has_one_spelling_and_leads_its_ranking(model):
    result = parsed(model, {"b": 0.9, "a": 0.8}, "multi", intent="b#a", confidence=0.7)
    assert pairs(result["intent_ranking"]) == [("a+b", 0.7), ("b", 0.9), ("a", 0.8)]
    assert result["intent"] == result["intent_ranking"][0]


def test_a_retrieval_intent_is_the_sum_of_its_responses(model):
    others = {f"other{n}": 0.01 for n in range(10)}
    ranking = {"greet": 0.35, "faq/name": 0.3, "faq/age": 0.195, "chat/hi": 0.05}
    result = parsed(model, ranking | others | {"faq/last": 0.005, "rare/one": 0.0})
    whole = {"full_retrieval_intent_name": "faq/name"}
    assert result["intent"] == {"name": "faq", "confidence": 0.5} | whole
    assert pairs(result["intent_ranking"])[:3] == [("faq", 0.5), ("greet", 0.35), ("chat", 0.05)]
    assert len(result["intent_ranking"]) == rasa.RANKED

    selector = result["response_selector"]
    assert selector["all_retrieval_intents"] == ["chat", "faq", "rare"]
    assert selector["faq"]["response"] == {
        "intent_response_key": "faq/name",
        "confidence": 0.6,
        "responses": [{"text": "faq/name"}],
        "utter_action": "utter_faq/name",
    }
    key = "intent_response_key"
    assert pairs(selector["faq"]["ranking"], key)[1:] == [("faq/age", 0.39), ("faq/last", 0.01)]
    assert pairs(selector["default"]["ranking"], key)[2] == ("chat/hi", 0.0909)
    assert selector["rare"]["response"]["utter_action"] == "utter_rare/one"


@pytest.mark.parametrize("name", ["a/b/c", "a/", "/a"])
def test_other_names_with_a_slash_stay_whole(model, name):
    result = parsed(model, {name: 1.0})
    assert result["intent"] == {"name": name, "confidence": 1.0}
    assert "response_selector" not in result


def test_a_text_with_no_intent_falls_back(model):
    reply = parsed(model, {"a": 0.2, "b": 0.1}, "multi", intent="", confidence=0.7)
    assert [each["name"] for each in reply["intent_ranking"]] == ["nlu_fallback", "a", "b"]
