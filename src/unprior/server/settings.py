"""The server's options. This imports nothing heavy, so that `--help` is quick."""

import re

from pydantic import Field, PositiveInt, field_validator

from unprior.options import Options, Strings


class ServerOptions(Options):
    """Where the server listens, and how much a request may ask for."""

    host: str = Field(default="127.0.0.1", min_length=1)
    """The address to listen on. One that other machines can reach needs UNPRIOR_API_KEY set."""
    port: int = Field(default=8000, ge=0, le=65535)
    """The port to listen on; 0 takes any free one."""
    allow_origin: Strings = ()
    """Let web pages from this origin call the server, such as http://localhost:3000."""
    max_body: PositiveInt = 2**20
    """The most bytes in a request."""
    max_tokens: PositiveInt = 4096
    """The most tokens that a request may ask for in one sample."""
    max_n: PositiveInt = 16
    """The most samples in a request: n times the number of its prompts."""
    max_queue: PositiveInt = 256
    """The most requests at once, running or waiting."""

    @field_validator("allow_origin")
    @classmethod
    def _as_browsers_write_them(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        tidy = tuple(origin.lower().rstrip("/") for origin in origins)
        for origin in tidy:
            if not re.fullmatch(r"[a-z][a-z+.-]*://[^/*\s]+", origin):
                raise ValueError(
                    f"{origin!r} is not an origin: give a scheme, a host and any port, "
                    "such as http://localhost:3000"
                )
        return tuple(re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", each) for each in tidy)
