"""Proxies `/api` and its websockets to the backend, so that the browser needs only one port."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

import httpx
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import CloseCode

from streamx_frontend.client import UNREACHABLE_MESSAGE

_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_HOP_BY_HOP_HEADERS = {
    "connection",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
# `AccessMiddleware` has checked Host and Origin against this server. The backend would reject both.
_DROPPED_REQUEST_HEADERS = _HOP_BY_HOP_HEADERS | {"host", "origin", "expect", "authorization", "cookie"}
_DROPPED_RESPONSE_HEADERS = _HOP_BY_HOP_HEADERS | {"date", "server"}
# These codes describe a connection that broke, and may not be sent.
_UNSENDABLE_CODES = (CloseCode.NO_STATUS_RCVD, CloseCode.ABNORMAL_CLOSURE)


class Relay:
    def __init__(self, backend: str, credentials: Mapping[str, str]) -> None:
        self._backend, self._credentials = backend, credentials
        # No read timeout, since an export can be slow to start. Proxy environment variables are ignored.
        self._http = httpx.AsyncClient(timeout=httpx.Timeout(None, connect=5), trust_env=False)
        self.routes: list[BaseRoute] = [
            Route("/api/{path:path}", self._relay_request, methods=_METHODS),
            WebSocketRoute("/api/{path:path}", self._relay_socket),
        ]

    @asynccontextmanager
    async def lifespan(self, _app: object) -> AsyncIterator[None]:
        async with self._http:
            yield

    def _get_backend_url(self, connection: HTTPConnection) -> str:
        query = connection.scope["query_string"].decode("latin-1")
        return f"{self._backend}/api/{quote(connection.path_params['path'])}{'?' if query else ''}{query}"

    async def _relay_request(self, request: Request) -> Response:
        has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
        outgoing = httpx.Request(
            request.method,
            self._get_backend_url(request),
            headers=[
                (name, value) for name, value in request.headers.raw if name.decode() not in _DROPPED_REQUEST_HEADERS
            ],
            content=request.stream() if has_body else None,
            extensions={"timeout": self._http.timeout.as_dict()},
        )
        outgoing.headers.update(self._credentials)
        try:
            return _RelayedResponse(await self._http.send(outgoing, stream=True), self._backend)
        except httpx.TransportError, ClientDisconnect:
            return JSONResponse({"detail": UNREACHABLE_MESSAGE}, status_code=502)

    async def _relay_socket(self, viewer: WebSocket) -> None:
        await viewer.accept()
        url = self._get_backend_url(viewer).replace("http", "ws", 1)
        code: int | None = None
        with suppress(OSError, WebSocketException):
            async with connect(
                url, additional_headers=self._credentials, compression=None, max_size=None, proxy=None, close_timeout=1
            ) as backend:
                tasks = [
                    asyncio.create_task(forward(viewer, backend))
                    for forward in (_forward_to_backend, _forward_to_viewer)
                ]
                try:
                    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for task in tasks:
                        task.cancel()
            code = backend.close_code
        # Starlette raises RuntimeError if the viewer has already left.
        with suppress(RuntimeError, WebSocketDisconnect):
            await viewer.close(CloseCode.TRY_AGAIN_LATER if code is None or code in _UNSENDABLE_CODES else code)


class _RelayedResponse(StreamingResponse):
    """Streams the backend's response, and closes it however the transfer ends."""

    def __init__(self, source: httpx.Response, backend: str) -> None:
        headers = {name: value for name, value in source.headers.items() if name not in _DROPPED_RESPONSE_HEADERS}
        if "location" in headers:
            headers["location"] = headers["location"].removeprefix(backend)
        # Keeps Streamlit's gzip middleware off exports of gigabytes.
        headers.setdefault("content-encoding", "identity")
        super().__init__(source.aiter_raw(), source.status_code, headers)
        self._source = source

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._source.aclose()


async def _forward_to_backend(viewer: WebSocket, backend: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        while (message := await viewer.receive())["type"] == "websocket.receive":
            await backend.send(message["bytes"] if message.get("text") is None else message["text"])


async def _forward_to_viewer(viewer: WebSocket, backend: ClientConnection) -> None:
    with suppress(ConnectionClosed, WebSocketDisconnect, RuntimeError):
        async for message in backend:
            await (viewer.send_text(message) if isinstance(message, str) else viewer.send_bytes(message))
