"""Turns away callers who are not welcome, before their body is read."""

import hmac
import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from unprior.client.settings import KEY_VARIABLE
from unprior.server.address import is_loopback
from unprior.server.refusal import Refusal
from unprior.server.responses import refused

HEALTH = "/health"


class Guard:
    def __init__(self, app: ASGIApp, origins: Collection[str], key: str | None) -> None:
        self._app, self._origins, self._key = app, origins, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._objection(scope["path"], Headers(scope=scope))
        await (refused(refusal) if refusal else self._app)(scope, receive, send)

    def _objection(self, path: str, headers: Headers) -> Refusal | None:
        # CORS alone only hides the answer: a page's "simple" POST would still be run.
        if "origin" in headers and headers["origin"] not in self._origins:
            return Refusal(
                "web pages may not call this server: start it with --allow-origin for this one",
                status=403,
            )
        # A page can point its own name at loopback (DNS rebinding), but cannot know the key.
        if self._key is None and not is_loopback(_name_in(headers.get("host", ""))):
            return Refusal(
                "without an API key this server answers only to localhost or a loopback address: "
                f"use one, or start it with a key in {KEY_VARIABLE}",
                status=403,
            )
        if self._key and path != HEALTH and not _holds(headers.get("authorization", ""), self._key):
            return Refusal(
                "the API key is missing or wrong: send it as Authorization: Bearer KEY",
                status=401,
                code="invalid_api_key",
            )
        return None


def _name_in(host: str) -> str:
    return re.sub(r":\d+$", "", host).strip("[]").lower()


def _holds(authorization: str, key: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode())
