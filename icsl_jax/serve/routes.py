"""The FastAPI application: its routes, and the page at `/`."""

import asyncio
import base64
import hashlib
import logging
import re
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Sequence
from contextlib import asynccontextmanager
from importlib.resources import files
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
from icsl_jax.serve import rasa, schemas
from icsl_jax.serve.batcher import Batcher, BusyError, Text
from icsl_jax.serve.gate import Gate, refusal
from icsl_jax.system import atomic

logger = logging.getLogger(__name__)
_REFUSALS = {
    400: "The body cannot be read.",
    401: "The server has a token, and the request lacks it.",
    403: "The request's Host or Origin is not one that the server allows.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    422: "The body is not of this shape, has too many or too long texts, or an unknown intent.",
    503: "The queue is full. Try again.",
}
_KINDS = ("OneText", "ManyTexts", "Text", "Record")
_LINKS = {
    "style": r'<link rel="stylesheet" href="(.+)">',
    "script": r'<script src="(.+)"></script>',
}


def make_app(
    predictor: Predictor,
    token: str | None = None,
    log_texts: bool = False,
    hosts: Collection[str] | None = (),
) -> FastAPI:
    batcher, labels = Batcher(predictor), predictor.spec.labels
    html, policy = _page()
    for_rasa = Options(rasa.top_k(labels))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        warming = asyncio.create_task(batcher.warm_up())
        yield
        warming.cancel()

    # FastAPI's own pages of docs load their scripts from another site.
    app = FastAPI(
        title="icsl-jax", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.add_middleware(Gate, token=token, hosts=hosts)
    app.add_exception_handler(RequestValidationError, _explain)  # type: ignore[arg-type]
    app.add_exception_handler(
        BusyError, lambda request, _: refusal(request.url.path, 503, _REFUSALS[503])
    )
    security: dict[str, Any] = {"security": [{"bearer": []}]} if token else {}

    def post(route: str, reply: Any, error: type) -> Callable[[Any], Any]:
        refusals: Any = {code: {"model": error, "description": s} for code, s in _REFUSALS.items()}
        return app.post(route, response_model=reply, responses=refusals, openapi_extra=security)

    async def answer(request: Request, texts: Sequence[Text], options: Options) -> list[Utterance]:
        predictions = await _while_connected(request, batcher.predict(texts, options))
        if log_texts:
            for prediction in predictions:
                logger.info("%s", atomic.json_line(prediction.to_dict()))
        return predictions

    @post("/predict", schemas.Record | list[schemas.Record], schemas.Refusal)
    async def predict(body: schemas.OneText | schemas.ManyTexts, request: Request) -> Response:
        """One record for `text`, or a list of them for `texts`."""
        texts = list(map(_text, [body] if isinstance(body, schemas.OneText) else body.texts))
        try:
            options = Options.checked(labels, body.top_k, body.threshold, body.intents)
            # Now, since a failure in a batch would reach the other requests in it.
            if predictor.reads_fields:
                await asyncio.to_thread(predictor.check_fields, texts)
        except UserError as error:
            return refusal(request.url.path, 422, str(error))
        records = [each.to_dict() for each in await answer(request, texts, options)]
        return JSONResponse(records[0] if isinstance(body, schemas.OneText) else records)

    @post(rasa.ROUTE, schemas.RasaResult, schemas.RasaError)
    async def parse(body: schemas.RasaMessage, request: Request) -> Response:
        """The same in Rasa's shape."""
        if "emulation_mode" in request.query_params:
            return refusal(rasa.ROUTE, 400, "emulation_mode is not supported.")
        if reply := rasa.parse_payload(body.text):
            return JSONResponse(reply)
        (prediction,) = await answer(request, [body.text], for_rasa)
        return JSONResponse(rasa.parse_result(prediction, predictor.spec))

    @app.get(
        "/labels",
        responses={401: {"model": schemas.Refusal}},
        response_model_exclude_defaults=True,
        openapi_extra=security,
    )
    async def known_labels() -> schemas.Labels:
        """The intents and slot types that the model can give."""
        return schemas.Labels(
            intents=list(labels.intents),
            slots=list(labels.slots),
            may_have_no_intent=not labels.fewest_intents,
        )

    @app.get("/health", responses={503: {"model": schemas.Health, "description": "Warming up."}})
    async def health(response: Response) -> schemas.Health:
        response.status_code = 200 if batcher.is_warm else 503
        return schemas.Health(status="ready" if batcher.is_warm else "warming up")

    @app.get("/", include_in_schema=False)
    async def try_it() -> Response:
        return HTMLResponse(html, headers={"Content-Security-Policy": policy})

    if token:
        bearer = {"type": "http", "scheme": "bearer"}
        app.openapi()["components"]["securitySchemes"] = {"bearer": bearer}
    return app


def _text(item: str | schemas.TextWithFields) -> Text:
    if isinstance(item, str):
        return item
    return Utterance(item.text, extra=item.extra) if item.extra else item.text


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


async def _explain(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own reply quotes the input, which may be large or not encodable."""
    problems = error.errors()
    if request.url.path == "/predict" and isinstance(error.body, dict):
        meant = "ManyTexts" if "texts" in error.body else "OneText"
        problems = [each for each in problems if meant in each["loc"]] or problems
    first = problems[0]
    place = [str(part)[:40] for part in first["loc"] if part not in _KINDS]
    message = f'{".".join(place)}: {first["msg"]}. Send JSON such as {{"text": "hello"}}.'
    return refusal(request.url.path, 400 if request.url.path == rasa.ROUTE else 422, message)


def _page() -> tuple[str, str]:
    """The page as one document, and a policy that allows only its own parts and this server."""
    folder = files(__package__)
    page = (folder / "page.html").read_text("utf-8")
    policy = ["default-src 'none'", "connect-src 'self'", "img-src data:", "form-action 'none'"]
    for tag, link in _LINKS.items():
        sources = {m[0]: (folder / m[1]).read_text("utf-8") for m in re.finditer(link, page)}
        for element, source in sources.items():
            page = page.replace(element, f"<{tag}>{source}</{tag}>")
        policy.append(" ".join([f"{tag}-src", *map(_hash, sources.values())]))
    return page, "; ".join(policy)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
