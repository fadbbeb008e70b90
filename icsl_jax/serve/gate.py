"""What a request must pass before it is parsed: its token and its size."""

import asyncio
import hmac
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from icsl_jax.serve import limits, rasa

OPEN_ROUTES = ("/", "/health", "/openapi.json")
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def refusal(path: str, status: int, message: str) -> JSONResponse:
    message = message.encode(errors="backslashreplace").decode()
    content = rasa.error(status, message) if path == rasa.ROUTE else {"detail": message}
    return JSONResponse(content, status, _HEADERS.get(status))


@dataclass
class Gate:
    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, path = Request(scope, receive), scope["path"]
        try:
            if path not in OPEN_ROUTES and not self._has_token(request):
                outcome = refusal(path, 401, "Send the header `Authorization: Bearer TOKEN`.")
            else:
                async with asyncio.timeout(limits.SECONDS_FOR_BODY):
                    body = await _body(request)
                if body is not None:
                    return await self.app(_as_json(scope), _replaying(body, receive), send)
                outcome = refusal(path, 413, f"The body is over {limits.LARGEST_BODY:,} bytes.")
        except TimeoutError:
            outcome = refusal(path, 408, f"The body took over {limits.SECONDS_FOR_BODY} s.")
        except ClientDisconnect:
            return None
        return await outcome(scope, receive, send)

    def _has_token(self, request: Request) -> bool:
        if self.token is None:
            return True
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offered = [bearer.strip().encode("latin-1")] if scheme.lower() == "bearer" else []
        if request.scope["path"] == rasa.ROUTE:  # Where Rasa's clients put it.
            offered.append(request.query_params.get("token", "").encode())
        return any(hmac.compare_digest(each, self.token.encode()) for each in offered)


async def _body(request: Request) -> bytes | None:
    """`None` as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > limits.LARGEST_BODY:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.LARGEST_BODY:
            return None
    return bytes(body)


def _as_json(scope: Scope) -> Scope:
    """`curl -d`, as Rasa's manual uses it, sends JSON under the content type of a form."""
    others = [header for header in scope["headers"] if header[0] != b"content-type"]
    return {**scope, "headers": [*others, (b"content-type", b"application/json")]}


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
