"""Peers that live in an environment of their own, which `make bench` builds."""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.case import Peer, Skip, same_numbers
from benchmarks.timing import Lap
from benchmarks.workloads import ROOT

ENVIRONMENT = ROOT / ".venv-peers"
NAMES = {
    "lm_eval": "lm-eval",
    "transformer_lens": "TransformerLens",
    "nnsight": "nnsight",
    "openvino": "OpenVINO",
}


def outside_peer(bench: Bench, tool: str, model: str, **job) -> Peer:
    """`tool` is a function of worker.py."""

    def start():
        if not ENVIRONMENT.exists() or bench.setup.device != "cpu":
            raise Skip(f"it needs {ENVIRONMENT.name} and the device cpu")
        words = [ENVIRONMENT / "bin" / "python", "-P", Path(__file__).with_name("worker.py")]
        log = bench.stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        process = subprocess.Popen([*words, tool, bench.path(model)], text=True, **pipes)
        return bench.stack.enter_context(process), log

    def lap():
        process, log = bench.kept(tool, start)
        print(json.dumps(job), file=process.stdin, flush=True)
        if not (reply := process.stdout.readline()):
            log.seek(0)
            raise RuntimeError(f"{NAMES[tool]} failed:\n{log.read()[-2000:]}")
        return Lap(*json.loads(reply))

    return Peer(NAMES[tool], lap, agreement=same_numbers)
