"""llama.cpp, if its programs are on the PATH."""

import json
import shutil
import subprocess
from pathlib import Path

import torch

from benchmarks.bench import MADE_MODELS, USUAL, Bench, made_once
from benchmarks.case import Peer, Skip
from benchmarks.peers.environment import ENVIRONMENT
from benchmarks.timing import Lap

GGUF = ENVIRONMENT / "SmolLM2-135M-f32.gguf"


def llama_command(bench: Bench, program: str, weights: str = "f32") -> list:
    if (bench.setup.device, bench.setup.model) != ("cpu", USUAL):
        raise Skip("it is only set up for SmolLM2-135M on a CPU")
    if not (shutil.which(program) and GGUF.exists()):
        raise Skip(f"it needs {program} on the PATH, and {GGUF.name} from `make bench`")
    threads, file = str(torch.get_num_threads()), GGUF if weights == "f32" else _quantised(weights)
    fastest = ["-fa", "on", "-dev", "none", "--no-op-offload"]
    return [program, "-m", file, "-t", threads, "-tb", threads, *fastest]


def _quantised(weights: str) -> Path:
    def write(folder):
        words = ["llama-quantize", GGUF, folder / "model.gguf", weights]
        subprocess.run(words, capture_output=True, check=True)

    return made_once(MADE_MODELS / f"{USUAL}-{weights}", write) / "model.gguf"


def llama_peer(bench: Bench, weights: str, prompts: int, length: int, n: int, tokens: int) -> Peer:
    """By its own timer, with no sampling. Each prompt counts once, whatever `n` is."""

    def timings(rows, tokens):
        words = llama_command(bench, "llama-batched-bench", weights)
        words += ["-c", str(max(8192, rows * (length + tokens))), "--output-format", "jsonl"]
        words += ["-npp", str(length), "-ntg", str(tokens), "-npl", str(rows)]
        words += ["-pps"] * (prompts == 1 and rows > 1)
        run = subprocess.run(words, capture_output=True, check=True)
        return next(json.loads(line) for line in run.stdout.splitlines() if line.startswith(b"{"))

    def lap():
        whole = timings(prompts * n, tokens)
        if 1 in (prompts, n):
            return Lap(whole["t_pp"] + whole["t_tg"])
        remark = f"each prompt counted once; it really takes {whole['t']:.1f} s"
        return Lap(timings(prompts, 1)["t_pp"] + whole["t_tg"], remark=remark)

    return Peer(f"llama.cpp {weights}", lap, warm=False)
