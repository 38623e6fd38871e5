"""The HTTP connection to a server: its URL, its key, and its failures as one-line errors."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import urlsplit

from unprior.client.settings import KEY_VARIABLE, RequestOptions
from unprior.errors import UsageError
from unprior.extras import require

# The client would add others from the environment, which were meant for OpenAI.
HEADERS_SENT = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
QUOTED_CHARACTERS = 200
_INNER_ERROR = "unprior_error"
_DEFAULTS = RequestOptions()


@dataclass(frozen=True)
class Connection:
    """How to reach a server. It holds the name of the key's variable, never the key."""

    url: str
    key_variable: str | None = KEY_VARIABLE
    concurrency: int = _DEFAULTS.concurrency
    timeout: float = _DEFAULTS.timeout
    retries: int = _DEFAULTS.retries

    # What differs between the ways in which a user describes a server.
    MAY_BE_UNSET: ClassVar[str | None] = KEY_VARIABLE
    KEY_ADVICE: ClassVar[str] = KEY_VARIABLE
    MODEL_ADVICE: ClassVar[str] = "with --model"

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", _base_url(self.url, self.KEY_ADVICE))
        if self.key_variable not in (self.MAY_BE_UNSET, None) and not self._key():
            raise UsageError(
                "the variable named for the key is not set: give the name of an environment "
                "variable that holds the key, not the key itself"
            )
        if not (self._key().isascii() and self._key().isprintable()):
            raise UsageError(f"{self.key_variable} holds characters that no key has: set it again")

    @contextmanager
    def client(self) -> Iterator[Any]:
        """Give an `openai` client. In the block, a failure becomes one line without the key."""
        openai = require("openai", "diversity")
        http = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=self.url.startswith("https"),  # a proxy could read plain HTTP
            event_hooks={"request": [self._set_headers], "response": [_mark_error]},
        )
        options = {"timeout": self.timeout, "max_retries": self.retries, "http_client": http}
        try:
            with openai.OpenAI(base_url=self.url, api_key="unused", **options) as client:
                yield client
        except openai.APITimeoutError:
            raise UsageError(
                f"{self.url} gave no answer within {self.timeout:g} s: raise --timeout or lower "
                "--concurrency, and repeat the command to resume"
            ) from None
        except openai.APIConnectionError:
            raise UsageError(
                f"cannot reach {self.url}: check the URL and that the server is running"
            ) from None
        except openai.APIStatusError as error:
            raise UsageError(self._describe(error.response)) from None

    def _key(self) -> str:
        return os.environ.get(self.key_variable or "", "").strip()

    def _set_headers(self, request: Any) -> None:
        for name in set(request.headers) - HEADERS_SENT:
            del request.headers[name]
        if key := self._key():
            request.headers["Authorization"] = f"Bearer {key}"

    def _describe(self, response: Any) -> str:
        status, body = response.status_code, response.text
        if status in (401, 403):  # such a body often quotes part of the key
            variable = self.key_variable or self.KEY_ADVICE
            return f"{self.url} refused access ({status}): put a valid key in {variable}"
        if 300 <= status < 400:
            return f"{self.url} redirects ({status}): give the server's final URL"
        if error := response.extensions.get(_INNER_ERROR):
            status, body = "200 with an error", json.dumps(error)
        if key := self._key():
            body = body.replace(key, "[key]")
        said = " ".join(body.split())[:QUOTED_CHARACTERS]
        return f"{self.url} answered {status} ({said}): check the URL, the model and the server"

    def garbled(self) -> UsageError:
        """Return the error for an answer of the wrong shape."""
        return UsageError(
            f"{self.url} does not answer as the OpenAI API does: check the URL, "
            "which usually ends in /v1"
        )


def _mark_error(response: Any) -> None:
    """Give an error that came with status 200 its own status, so that it is retried as one.

    Gateways such as OpenRouter send the status before the model has answered.
    """
    if response.status_code != 200:
        return
    try:
        body = json.loads(response.read())
        choice = (body.get("choices") or [{}])[0]
        error = body.get("error") or choice.get("error")
        if error or choice.get("finish_reason") == "error":
            code = error.get("code") if isinstance(error, dict) else None
            response.status_code = code if code in range(400, 600) else 502
            response.extensions[_INNER_ERROR] = error or choice
    except (AttributeError, LookupError, ValueError):
        return  # the reader of the body reports its shape


def _base_url(url: str, key_advice: str) -> str:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (AttributeError, TypeError, ValueError):
        valid = False
    if not valid:
        raise UsageError("the endpoint should be a URL such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError(
            f"the endpoint's URL should hold no password or query: put the key in {key_advice}"
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}"
