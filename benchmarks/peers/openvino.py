"""OpenVINO GenAI, which reads a 16-bit GGUF file."""

import subprocess

from benchmarks.bench import MADE_MODELS, Bench, made_once
from benchmarks.case import Peer, Skip
from benchmarks.peers.environment import ENVIRONMENT, outside_peer
from benchmarks.workloads import ROOT

PRECISIONS = {
    "its defaults": {},
    "float32": {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"},
}


def openvino_peers(bench: Bench, model: str, prompts, n: int, tokens: int, halved) -> list[Peer]:
    """At its defaults, which are bfloat16 where there is any, and unless `halved` in float32.

    It samples among the 50 likeliest tokens, its cheap way.
    """
    rows = bench.tokenizer(model)(prompts).input_ids

    def peer(name, properties):
        def lap():
            if bench.setup.smoke or bench.setup.device != "cpu" or not ENVIRONMENT.exists():
                raise Skip(f"it needs {ENVIRONMENT.name}, a CPU and a SmolLM2 model")
            job = {"rows": rows, "n": n, "tokens": tokens, "properties": properties}
            return outside_peer(bench, "openvino", str(_gguf(bench, model)), **job).run()

        return Peer(f"OpenVINO, {name}", lap)

    return [peer(*each) for each in PRECISIONS.items()][: 1 if halved else None]


def _gguf(bench: Bench, model: str):
    def write(folder):
        script = ENVIRONMENT / "bin" / "python", ROOT / "benchmarks" / "write_gguf.py"
        subprocess.run([*script, bench.path(model), folder / "model.gguf", "f16"], check=True)

    return made_once(MADE_MODELS / f"{bench.label(model)}-f16", write) / "model.gguf"
