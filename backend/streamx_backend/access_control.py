"""Access control: a token authenticates clients, and Host and Origin checks block requests from other web sites."""

import hashlib
import os
import re
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Self
from urllib.parse import quote, urlencode, urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from streamx_core.errors import InputError, quote_value

TOKEN_VARIABLE = "STREAMX_TOKEN"

_MISSING_TOKEN_MESSAGE = (
    "this server requires a token. Open the URL that it printed, or send Authorization: Bearer TOKEN"
)
_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(name: str) -> bool:
    """Return whether the host name or address `name` always refers to this machine."""
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"


def _parse_authority(authority: str) -> tuple[str, int | None] | None:
    """Return the host name and port of `authority` ("host[:port]"), or None if it is malformed."""
    try:
        parts = urlsplit(f"//{authority}")
        if parts.netloc != authority or "@" in authority or not parts.hostname:
            return None
        return parts.hostname, parts.port
    except ValueError:
        return None


def _is_same_origin(origin: str, host: tuple[str, int | None]) -> bool:
    scheme, _, authority = origin.partition("://")
    origin_host = _parse_authority(authority)
    if origin_host is None or scheme not in _DEFAULT_PORTS:
        return False
    default_port = _DEFAULT_PORTS[scheme]
    return (origin_host[0], origin_host[1] or default_port) == (host[0], host[1] or default_port)


@dataclass(frozen=True)
class AccessPolicy:
    """The host names that a server accepts besides loopback, and the token that it requires, if any."""

    allowed_hosts: Sequence[str] = ()
    token: str | None = None

    @classmethod
    def from_options(cls, host: str, allowed_hosts: Sequence[str], use_token: bool = True) -> Self:
        """Return the policy for a server that listens on `host`.

        With `use_token`, the token is STREAMX_TOKEN if that is set. Otherwise one is generated if other machines can
        reach the server, directly or through a proxy.
        """
        if not use_token:
            if not is_loopback(host) and not allowed_hosts:
                raise InputError(
                    f"--host {host} with --no-token lets other machines control your runs. "
                    "To allow that, give the name they will use with --allow-host"
                )
            return cls(allowed_hosts)
        if token := os.environ.get(TOKEN_VARIABLE):
            if not re.fullmatch(r"[\w-]{16,200}", token, re.ASCII):
                raise InputError(f"{TOKEN_VARIABLE}: expected 16 to 200 letters, digits, dashes and underscores")
            return cls(allowed_hosts, token)
        return cls(allowed_hosts, secrets.token_hex(24) if allowed_hosts or not is_loopback(host) else None)

    @property
    def headers(self) -> dict[str, str]:
        """The HTTP headers that authenticate a client."""
        return {"authorization": f"Bearer {self.token}"} if self.token else {}

    def format_url(self, host: str, port: int, path: str = "") -> str:
        """Return the URL to print for a server on `host` and `port`, including the token."""
        name = {"127.0.0.1": "localhost", "0.0.0.0": socket.gethostname(), "::": socket.gethostname()}.get(host, host)
        address = f"http://{f'[{name}]' if ':' in name else name}:{port}{path}"
        return f"{address}{'' if path else '/'}?token={self.token}" if self.token else address


class AccessMiddleware:
    """ASGI middleware that rejects a missing token, a foreign Host (DNS rebinding) and a foreign Origin.

    Without a token, loopback names and the allowed hosts pass on any port, so that an SSH tunnel works. With one, any
    name does. A request with an Origin must come from a page with the same host and port as its Host header.
    """

    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self.app, self._token = app, access.token
        self._allowed_hosts = {(_parse_authority(host) or (host.lower(),))[0] for host in access.allowed_hosts}
        # Browsers share cookies among a host's ports, so each server needs its own cookie name.
        self._cookie_name = f"streamx-{hashlib.sha256((access.token or '').encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = None if scope["type"] == "lifespan" else self._intercept_request(HTTPConnection(scope))
        if response is None:
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            # Closing before accepting answers the handshake with 403.
            await send({"type": "websocket.close", "code": 1008})
        else:
            await response(scope, receive, send)

    def _intercept_request(self, request: HTTPConnection) -> Response | None:
        """Return a rejection or a login redirect, or None if `request` may reach the application."""
        if reason := self._get_rejection_reason(request.headers):
            return JSONResponse({"detail": reason}, 403)
        if self._token is None or request.scope["path"] == "/api/health":
            return None
        if self._matches_token(request.query_params.get("token")):
            return self._log_in(request) if "text/html" in request.headers.get("accept", "") else None
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._matches_token(bearer) or self._matches_token(request.cookies.get(self._cookie_name)):
            return None
        return JSONResponse({"detail": _MISSING_TOKEN_MESSAGE}, 401, {"www-authenticate": "Bearer"})

    def _matches_token(self, token: str | None) -> bool:
        return token is not None and secrets.compare_digest(token.encode(), (self._token or "").encode())

    def _log_in(self, request: HTTPConnection) -> Response:
        """Move the token from the URL to a cookie. The redirect is relative, since a proxy may add a path prefix."""
        query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        page = quote(request.scope["path"].rpartition("/")[2])
        response = RedirectResponse(f"./{page}{'?' if query else ''}{query}", 303)
        is_https = request.headers.get("x-forwarded-proto", request.scope["scheme"]) == "https"
        response.set_cookie(self._cookie_name, self._token or "", httponly=True, secure=is_https)
        return response

    def _get_rejection_reason(self, headers: Headers) -> str | None:
        host_header = ", ".join(headers.getlist("host"))
        host = _parse_authority(host_header)
        if host is None or not (self._token or is_loopback(host[0]) or host[0] in self._allowed_hosts):
            return f"the host {quote_value(host_header)} is not allowed. Use localhost, or add it with --allow-host"
        for origin in headers.getlist("origin"):
            if not _is_same_origin(origin, host):
                return f"requests from pages of {quote_value(origin)} are not allowed"
        return None
