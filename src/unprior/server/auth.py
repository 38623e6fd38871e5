"""Access control: where the server listens, its API key, and which callers it answers."""

import hmac
import os
import re
import socket
from collections.abc import Collection
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from unprior.client.settings import KEY_VARIABLE
from unprior.errors import UsageError
from unprior.server.errors import ApiError
from unprior.server.settings import ServerOptions

HEALTH = "/health"


def read_key() -> str | None:
    """The API key from the environment, if there is one."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{KEY_VARIABLE} should hold only printable ASCII: set it again")
    return key or None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def listen(options: ServerOptions, key: str | None) -> socket.socket:
    """Open the listening socket. Any address but loopback needs a key."""
    host, port = options.host, options.port
    if key is None and not is_loopback(host):
        raise UsageError(
            f"other machines could reach {host}, so it needs an API key: put a long random one "
            f"in the environment variable {KEY_VARIABLE}, or leave out --host"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).split(" (")[0].lower()
        raise UsageError(
            f"cannot listen on {host} port {port} ({cause}): choose another --port or --host"
        ) from None
    # Connections inherit it. Otherwise a token waits until the last one is acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class AuthMiddleware:
    """Checks a request's origin, host and key before its body is read."""

    def __init__(self, app: ASGIApp, origins: Collection[str], key: str | None) -> None:
        self._app, self._origins, self._key = app, origins, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = self._check(scope["path"], Headers(scope=scope))
        await (error.response() if error else self._app)(scope, receive, send)

    def _check(self, path: str, headers: Headers) -> ApiError | None:
        # CORS alone only hides the answer: a page's "simple" POST would still be run.
        if "origin" in headers and headers["origin"] not in self._origins:
            return ApiError(
                "web pages may not call this server: start it with --allow-origin for this one",
                status=403,
            )
        # A page can point its own name at loopback (DNS rebinding), but cannot know the key.
        if self._key is None and not is_loopback(_host_name(headers.get("host", ""))):
            return ApiError(
                "without an API key this server answers only to localhost or a loopback address: "
                f"use one, or start it with a key in {KEY_VARIABLE}",
                status=403,
            )
        if (
            self._key
            and path != HEALTH
            and not _has_key(headers.get("authorization", ""), self._key)
        ):
            return ApiError(
                "the API key is missing or wrong: send it as Authorization: Bearer KEY",
                status=401,
                code="invalid_api_key",
            )
        return None


def _host_name(host: str) -> str:
    return re.sub(r":\d+$", "", host).strip("[]").lower()


def _has_key(authorization: str, key: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode())
