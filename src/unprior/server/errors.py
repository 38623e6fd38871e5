"""API errors, in OpenAI's format."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from starlette.responses import JSONResponse

from unprior.errors import UsageError

JsonObject = dict[str, Any]
LONGEST_MESSAGE = 400
KINDS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    """Why a request gets no answer. `param` is the field at fault."""

    def __init__(
        self, message: str, param: str | None = None, *, status: int = 400, code: str | None = None
    ) -> None:
        super().__init__(message[:LONGEST_MESSAGE])
        self.param, self.status, self.code = param, status, code

    def body(self) -> dict[str, Any]:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = KINDS.get(self.status, usual)
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status)


def unsupported(feature: str, param: str) -> ApiError:
    """The error for a feature that we lack."""
    return ApiError(
        f"this server does not support {feature}, and ignoring that would change the answer: "
        "leave it out, or turn it off",
        param,
        code="unsupported_parameter",
    )


@contextmanager
def as_field_error(param: str) -> Iterator[None]:
    """Turn a `UsageError` into an `ApiError` that names the field at fault."""
    try:
        yield
    except UsageError as error:
        raise ApiError(str(error), param) from None


def as_api_error(error: Exception) -> ApiError:
    """Any error as an `ApiError`. A fault is logged without its message, which may be private."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, UsageError):
        return ApiError(str(error))
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger(__package__).error("A request failed: %s\n%s", type(error).__name__, frames)
    return ApiError("the server failed on this request: see its log", status=500)
