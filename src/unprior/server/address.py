"""Where the server listens, and the key that guards it."""

import os
import socket
from ipaddress import ip_address

from unprior.client.settings import KEY_VARIABLE
from unprior.errors import UsageError
from unprior.server.settings import ServerOptions


def read_key() -> str | None:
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
