"""The FastAPI application."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.requests import ClientDisconnect

from icsl_jax import __version__
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.inference.decoding import Options
from icsl_jax.inference.predictor import Predictor
from icsl_jax.serve import page, payloads, rasa, shapes
from icsl_jax.serve.batcher import Batcher, BusyError
from icsl_jax.serve.gate import Gate, refusal
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
_REFUSALS = {
    400: "The body cannot be read.",
    401: "The server has a token, and the request lacks it.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    422: "The body is not of this shape, has too many or too long texts, or an unknown intent.",
    503: "The queue is full. Try again.",
}


def make_app(predictor: Predictor, token: str | None = None, log_texts: bool = False) -> FastAPI:
    batcher, labels = Batcher(predictor), predictor.spec.labels
    html, policy = page.build()
    for_rasa = Options(rasa.top_k(labels))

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

    async def answer(request: Request, texts: Sequence[str], options: Options) -> list[Utterance]:
        predictions = await _while_connected(request, batcher.predict(texts, options))
        for prediction in predictions if log_texts else ():
            logger.info("%s", atomic.json_line(prediction.to_dict()))
        return predictions

    @app.post(
        "/predict",
        response_model=shapes.Record | list[shapes.Record],
        responses=_documented(shapes.Refusal),
        openapi_extra=security,
    )
    async def predict(body: shapes.OneText | shapes.ManyTexts, request: Request) -> Response:
        """One record for `text`, or a list of them for `texts`."""
        try:
            options = Options.checked(labels, body.top_k, body.threshold, body.intents)
        except UserError as error:
            return refusal(request.url.path, 422, str(error))
        if isinstance(body, shapes.OneText):
            return JSONResponse((await answer(request, [body.text], options))[0].to_dict())
        predictions = await answer(request, body.texts, options)
        return JSONResponse([each.to_dict() for each in predictions])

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
        if unpacked := payloads.unpack(body.text):
            return JSONResponse(unpacked)
        (prediction,) = await answer(request, [body.text], for_rasa)
        return JSONResponse(rasa.parse_result(prediction, predictor.spec))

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
        return HTMLResponse(html, headers={"Content-Security-Policy": policy})

    if token:
        app.openapi()["components"]["securitySchemes"] = {
            "bearer": {"type": "http", "scheme": "bearer"}
        }
    return app


async def _while_connected(
    request: Request, work: Coroutine[None, None, list[Utterance]]
) -> list[Utterance]:
    """The work's result. If the client leaves first, the work is cancelled."""
    # The body has been read, so the only message still to come is the disconnect.
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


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
