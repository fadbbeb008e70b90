"""The FastAPI application."""

import asyncio
import base64
import hashlib
import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response

from icsl_jax import __version__
from icsl_jax.data.record import Utterance
from icsl_jax.inference.predictor import Predictor
from icsl_jax.serve import rasa, shapes
from icsl_jax.serve.batcher import Batcher, BusyError
from icsl_jax.serve.gate import Gate, refusal
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
_REFUSALS = {
    400: "The body cannot be read.",
    401: "The server has a token, and the request lacks it.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    422: "The body is not of this shape, or has too many or too long texts.",
    503: "The queue is full. Try again.",
}


def make_app(predictor: Predictor, token: str | None = None, log_texts: bool = False) -> FastAPI:
    batcher, labels = Batcher(predictor), predictor.spec.labels
    page, policy = _page()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async def warm_up() -> None:
            await batcher.warm_up()
            logger.info("Ready.")

        warming = asyncio.create_task(warm_up())
        yield
        warming.cancel()

    # FastAPI's own pages of docs load their scripts from another site.
    app = FastAPI(
        title="icsl-jax", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.add_middleware(Gate, token=token)
    app.add_exception_handler(RequestValidationError, _explain)  # type: ignore[arg-type]
    app.add_exception_handler(
        BusyError, lambda request, _: refusal(request.url.path, 503, _REFUSALS[503])
    )
    security: dict[str, Any] = {"security": [{"bearer": []}]} if token else {}

    async def answer(texts: Sequence[str], top_k: int) -> list[Utterance]:
        predictions = await batcher.predict(texts, top_k)
        for prediction in predictions if log_texts else ():
            logger.info("%s", atomic.json_line(prediction.to_dict()))
        return predictions

    @app.post(
        "/predict",
        response_model=shapes.Record | list[shapes.Record],
        responses=_documented(shapes.Refusal),
        openapi_extra=security,
    )
    async def predict(body: shapes.OneText | shapes.ManyTexts) -> Response:
        """One record for `text`, or a list of them for `texts`."""
        if isinstance(body, shapes.OneText):
            return JSONResponse((await answer([body.text], body.top_k))[0].to_dict())
        return JSONResponse([each.to_dict() for each in await answer(body.texts, body.top_k)])

    @app.post(
        rasa.ROUTE,
        response_model=shapes.RasaResult,
        responses=_documented(shapes.RasaError),
        openapi_extra=security,
    )
    async def parse(body: shapes.RasaMessage, request: Request) -> Response:
        """The same in Rasa's shape."""
        if "emulation_mode" in request.query_params:
            return refusal(rasa.ROUTE, 400, "emulation_mode is not supported.")
        return JSONResponse(rasa.parse_result((await answer([body.text], rasa.RANKED))[0]))

    @app.get("/labels", responses={401: {"model": shapes.Refusal}}, openapi_extra=security)
    async def known_labels() -> shapes.Labels:
        """The intents and slot types that the model can give."""
        return shapes.Labels(intents=list(labels.intents), slots=list(labels.slots))

    @app.get("/health", responses={503: {"model": shapes.Health, "description": "Warming up."}})
    async def health(response: Response) -> shapes.Health:
        response.status_code = 200 if batcher.is_warm else 503
        return shapes.Health(status="ready" if batcher.is_warm else "warming up")

    @app.get("/", include_in_schema=False)
    async def try_it() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": policy})

    if token:
        app.openapi()["components"]["securitySchemes"] = {
            "bearer": {"type": "http", "scheme": "bearer"}
        }
    return app


def _documented(model: type) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": model, "description": text} for status, text in _REFUSALS.items()}


async def _explain(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own reply quotes the input, which may be large or not encodable."""
    problems = error.errors()
    if request.url.path == "/predict" and isinstance(error.body, dict):
        meant = "ManyTexts" if "texts" in error.body else "OneText"
        problems = [each for each in problems if meant in each["loc"]] or problems
    first = problems[0]
    place = ".".join(
        str(part)[:40] for part in first["loc"] if part not in ("OneText", "ManyTexts")
    )
    status = 400 if request.url.path == rasa.ROUTE else 422
    return refusal(
        request.url.path, status, f'{place}: {first["msg"]}. Send JSON such as {{"text": "hello"}}.'
    )


def _page() -> tuple[str, str]:
    """The page, and a policy that allows only its own script and style, and this server."""
    page = (files(__package__) / "page.html").read_text("utf-8")
    script, style = (
        base64.b64encode(
            hashlib.sha256(re.findall(f"(?s)<{tag}>(.*)</{tag}>", page)[0].encode()).digest()
        ).decode()
        for tag in ("script", "style")
    )
    return page, (
        f"default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; "
        "connect-src 'self'; img-src data:; form-action 'none'"
    )
