"""`unprior serve` beside llama-server and `transformers serve`, and its memory over time."""

import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Annotated, Literal, get_args

import cyclopts
import psutil
import torch
from serving_client import HOST, Lap, run_clients
from workloads import MODEL, PROMPTS

import unprior

Part = Literal["unprior", "offline", "llama", "transformers", "sequential", "memory"]
USUAL = tuple(part for part in get_args(Part) if part != "sequential")
MANY = cyclopts.Parameter(consume_multiple=True)
WORDS = " ".join(PROMPTS).split()
XTC = {"temperature": 1.0, "min_p": 0.02, "xtc_probability": 0.5, "xtc_threshold": 0.1}
SLOTS = 32


def prompts(count, name, words=40):
    """About 48 tokens. Every server gets the same ones, and none of them twice."""
    shuffler = random.Random(name)
    return [" ".join(shuffler.sample(WORDS, words)) for _ in range(count)]


def ours(model, *options):
    command = [sys.executable, "-m", "unprior", "serve", "-m", model, "--device", "cpu", *options]
    return command, XTC | {"ignore_eos": True}


def llama(gguf):
    """With the same samplers, behind its own top-k of 40, which makes them cheaper."""
    threads = str(torch.get_num_threads())
    command = ["llama-server", "-m", gguf, "-t", threads, "-tb", threads]
    command += ["-np", str(SLOTS), "-c", str(SLOTS * 256)]
    command += ["-fa", "on", "-dev", "none", "--no-op-offload"]  # its fastest on a CPU
    command += ["--cache-ram", "0"]  # saving prompts that never return would only cost it time
    return command, XTC | {"ignore_eos": True, "top_p": 1.0}


def transformers(model, batching):
    """Plain sampling with no filter, which is its cheapest."""
    command = [Path(sys.executable).with_name("transformers"), "serve", model]
    command += ["--device", "cpu", "--dtype", "float32", "--log-level", "warning"]
    if batching:
        command += ["--continuous-batching", "--cb-block-size", "32", "--cb-num-blocks", "256"]
        command += ["--cb-max-batch-tokens", "512"]
    config = {"do_sample": True, "top_k": 0, "top_p": 1.0, "temperature": 1.0, "eos_token_id": -1}
    return command, {"model": model, "generation_config": json.dumps(config)}


@contextmanager
def running(command):
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", HOST, "--port", str(port)]
    keyless = os.environ | {"UNPRIOR_API_KEY": ""}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=keyless) as process,
    ):
        try:
            while not healthy(port):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read()[-2000:]}")
                time.sleep(0.2)
            yield port, process
        finally:
            process.kill()


def healthy(port):
    with suppress(OSError):
        connection = HTTPConnection(HOST, port, timeout=5)
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def race(name, lap, crowds, tokens, rounds):
    """`lap` answers prompts for a number of clients. Returns the median rate of each crowd."""
    lap(prompts(max(crowds), "warm-up"), max(crowds), 2)
    medians = {}
    for clients in crowds:
        laps = [lap(prompts(clients, f"{clients} {n}"), clients, tokens) for n in range(rounds)]
        rates = [each.tokens / each.seconds for each in laps]
        medians[clients] = median(rates)
        line = f"{name:14}{clients:3} clients {median(rates):7.1f} tokens/s"
        line += f" ({min(rates):.1f} to {max(rates):.1f}),"
        line += f" {sum(each.tokens for each in laps)} of {rounds * clients * tokens} tokens"
        if waits := [wait for each in laps for wait in each.waits]:
            line += f", first after {median(waits) * 1e3:.0f} ms (at most {max(waits) * 1e3:.0f})"
        print(line, flush=True)
    return medians


def served(name, command, fields, *sizes):
    with running(command) as (port, _):

        def lap(texts, clients, tokens):
            bodies = [fields | {"prompt": text, "max_tokens": tokens} for text in texts]
            return run_clients(port, bodies, clients)

        return race(name, lap, *sizes)


def offline(model, *sizes):
    loaded, sampling = unprior.load(model, device="cpu"), unprior.Sampling(**XTC)

    def lap(texts, clients, tokens):
        start = time.perf_counter()
        length = {"max_tokens": tokens, "min_tokens": tokens}
        done = unprior.generate(loaded, texts, sampling, chat=False, **length)
        return Lap(time.perf_counter() - start, sum(len(each.token_ids) for [each] in done), [])

    return race("offline", lap, *sizes)


def memory(model, requests):
    """The budget holds under 1,500 tokens of SmolLM2-135M, so the first tenth fills it."""
    command, fields = ours(model, "--memory", "64")
    with running(command) as (port, process):
        print("\nResident memory")
        for tenth in range(1, 11):
            texts = prompts(requests // 10, f"memory {tenth}", words=8)
            run_clients(port, [fields | {"prompt": t, "max_tokens": 4} for t in texts], SLOTS)
            resident = psutil.Process(process.pid).memory_info().rss / 2**20
            print(f"{tenth * len(texts):6} requests {resident:8.1f} MiB", flush=True)


def main(
    model_name: str = MODEL,
    gguf: Path | None = None,
    parts: Annotated[tuple[Part, ...], MANY] = USUAL,
    clients: Annotated[tuple[int, ...], MANY] = (1, 8, 32),
    tokens: int = 48,
    rounds: int = 3,
    requests: int = 2000,
):
    """In a round, all clients send one request at once. Servers run one after another.

    Give a file from write_gguf.py, with llama-server on the PATH, to add llama.cpp. The part
    `sequential` is `transformers serve` without continuous batching, which is slow in a crowd.
    """
    sizes = clients, tokens, rounds
    servers = {
        "unprior": ours(model_name),
        "llama": gguf and llama(gguf),
        "transformers": transformers(model_name, batching=True),
        "sequential": transformers(model_name, batching=False),
    }
    rates = {}
    for part in parts:
        if part == "offline":
            rates[part] = offline(model_name, *sizes)
        elif servers.get(part):
            rates[part] = served(part, *servers[part], *sizes)
    if own := rates.pop("unprior", None):
        for name, theirs in rates.items():
            ratios = ", ".join(f"{own[n] / theirs[n]:.2f}x at {n}" for n in clients)
            print(f"unprior serve over {name}: {ratios}")
    if "memory" in parts:
        memory(model_name, requests)


if __name__ == "__main__":
    cyclopts.run(main)
