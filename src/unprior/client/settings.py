"""The options for reaching a server. Imports nothing heavy, so that `--help` is quick."""

from pydantic import Field

from unprior.options import Options

# Not OPENAI_API_KEY: that key is for one company's server, and an endpoint can be anyone's.
KEY_VARIABLE = "UNPRIOR_API_KEY"


class RequestOptions(Options):
    """How requests are sent to a server."""

    concurrency: int = Field(default=8, ge=1, le=256)
    """Requests at a time."""
    timeout: float = Field(default=600, gt=0)
    """Seconds to wait for an answer."""
    retries: int = Field(default=3, ge=0)
    """Further tries after a time-out, a lost connection, a rate limit or a server's error."""


class EndpointOptions(RequestOptions):
    """Which server to use in place of a local model."""

    endpoint: str | None = None
    """The URL of an OpenAI-compatible server with XTC, to use in place of a local model."""
    key_variable: str = KEY_VARIABLE
    """The environment variable that holds the server's key, if it needs one."""
