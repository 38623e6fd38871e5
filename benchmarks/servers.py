"""Starts our server and the peers', each on a free port of this machine."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.bench import UNPRIOR, USUAL, Bench
from benchmarks.clients import HOST
from benchmarks.peers.llama import llama_command
from benchmarks.peers.plain import UNFILTERED
from benchmarks.workloads import SAMPLING

XTC = SAMPLING.model_dump(include={"temperature", "min_p", "xtc_probability", "xtc_threshold"})
SLOTS = 32


class Server(NamedTuple):
    process: psutil.Process
    port: int
    fields: dict
    """For the body of each request."""


def our_server(bench: Bench, *options: str, model: str = USUAL) -> Server:
    return _started(
        bench, [*UNPRIOR, "serve", *bench.flags(model), *options], XTC | {"ignore_eos": True}
    )


def llama_server(bench: Bench) -> Server:
    """With the same samplers, behind its own top-k of 40, which makes them cheaper."""
    words = [*llama_command(bench, "llama-server"), "-np", str(SLOTS), "-c", str(SLOTS * 256)]
    words += ["--cache-ram", "0"]  # saving prompts that never return would only cost it time
    return _started(bench, words, XTC | {"ignore_eos": True, "top_p": 1.0})


def transformers_server(bench: Bench) -> Server:
    device = bench.setup.device
    words = [Path(sys.executable).with_name("transformers"), "serve", bench.path()]
    words += ["--device", device, "--dtype", "float32" if device == "cpu" else "auto"]
    words += ["--continuous-batching", "--cb-block-size", "32", "--cb-num-blocks", "256"]
    words += ["--cb-max-batch-tokens", "512", "--log-level", "warning"]
    config = json.dumps(UNFILTERED | {"temperature": 1.0, "eos_token_id": -1})
    return _started(bench, words, {"model": bench.path(), "generation_config": config})


def _started(bench: Bench, words: list, fields: dict) -> Server:
    def start():
        with socket.create_server((HOST, 0)) as probe:
            port = probe.getsockname()[1]
        log, keyless = bench.folder() / "log", os.environ | {"UNPRIOR_API_KEY": ""}
        with log.open("w") as stream:
            address = ["--host", HOST, "--port", str(port)]
            process = subprocess.Popen(
                [*words, *address], stdout=stream, stderr=stream, env=keyless
            )
        bench.stack.callback(bench.stack.enter_context(process).kill)
        while not _healthy(port):
            if process.poll() is not None:
                raise RuntimeError(f"{words[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        return Server(psutil.Process(process.pid), port, fields)

    return bench.kept(tuple(words), start)


def _healthy(port: int) -> bool:
    with suppress(OSError):
        connection = HTTPConnection(HOST, port, timeout=5)
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
