"""Starts or joins a Ray cluster, in a way that contacts nobody else and prints nothing."""

import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from unprior.errors import UsageError
from unprior.extras import require

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_BACKEND_LOG_LEVEL": "fatal",  # or it reports errors that are none, on standard error
    "RAY_worker_niceness": "0",  # or local workers give way to every other process
    # Despite its name, on every system: Ray takes loopback for this machine's address, and binds
    # to it. Otherwise it finds the address by opening a socket to a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Otherwise any late call into Ray starts a new cluster, with Ray's defaults.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    # Otherwise, under `uv run`, Ray uploads the working directory.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connect for the block. A `local` cluster ends with it, or with this process if that dies."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, ENVIRONMENT))
        ray = require("ray", "ray")
        if not ray.is_initialized():
            stack.enter_context(patched_ray())
            if address == "local":
                _start(ray, stack)
            else:
                _join(ray, address)
            stack.callback(ray.shutdown, wait_for_processes=True)
        elif address != "auto":
            raise UsageError("this process is connected to Ray already: give the address auto")
        yield


@contextmanager
def patched_ray() -> Iterator[None]:
    """Stop Ray from contacting other hosts and from printing. It has no public setting for these.

    Should Ray rename any of them, this fails before Ray starts.
    """
    with (
        # With the dashboard and usage statistics off, this process still starts, and asks three
        # clouds' metadata services which of them it is on.
        patch("ray._private.node.Node.start_api_server"),
        # Ray read this from the environment on import, which may have been before it was set.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Notices, such as of a worker that died and was replaced, go to standard output.
        patch("ray._private.worker.print_to_stdstream"),
    ):
        yield


def _init(ray: Any, address: str, **options: Any) -> None:
    """Call `ray.init` with standard error muted, where Ray's core announces its log level."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL, **options)
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _start(ray: Any, stack: ExitStack) -> None:
    """Start a local cluster. Other users can reach loopback, so it has a token and own folder."""
    from ray._private.authentication_test_utils import reset_auth_token_state

    stack.callback(reset_auth_token_state)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    reset_auth_token_state()
    # The paths of Ray's sockets must be short, and macOS's own temporary folder is not.
    base = os.environ.get("RAY_TMPDIR", "/tmp" if sys.platform == "darwin" else None)
    try:
        private = tempfile.TemporaryDirectory(
            prefix="unprior-", dir=base, ignore_cleanup_errors=True
        )
        _init(
            ray,
            "local",
            include_dashboard=False,
            resources={"TPU": 0},  # Ray asks Google's metadata service about any that it finds
            _temp_dir=str(Path(stack.enter_context(private)).resolve() / "r"),
        )
    except OSError as error:
        raise UsageError(
            f"cannot start Ray ({error}): set RAY_TMPDIR to a folder with a short path"
        ) from error


def _join(ray: Any, address: str) -> None:
    from ray._private.services import find_node_ids

    # Ray takes minutes to give up on either of these.
    try:
        if address != "auto":
            host, _colon, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"nothing answers at {address} ({error}): give the address that `ray start --head` "
            "printed, or use --ray local"
        ) from None
    if not find_node_ids():
        raise UsageError(
            "this machine is in no Ray cluster: join one first, with "
            "`ray start --address HOST:PORT --num-cpus 0 --num-gpus 0`, or use --ray local"
        )
    try:
        _init(ray, address)
    except ray.exceptions.AuthenticationError as error:
        raise UsageError(
            "the Ray cluster refuses this process: set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN "
            "or RAY_AUTH_TOKEN_PATH, as on its machines"
        ) from error
    except ConnectionError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UsageError(f"cannot join the Ray cluster at {address}: {cause}") from error
