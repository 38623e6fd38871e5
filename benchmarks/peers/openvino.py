"""OpenVINO GenAI, which reads a 16-bit GGUF file."""

import subprocess

from benchmarks.bench import MADE_MODELS, Bench, made_once
from benchmarks.case import Peer, Skip
from benchmarks.peers.environment import ENVIRONMENT, outside_peer
from benchmarks.workloads import ROOT

DEFAULTS, FLOAT32 = "its defaults", "float32"
PRECISIONS = {
    DEFAULTS: {},  # bfloat16, where the processor has it
    FLOAT32: {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"},
}


def openvino_peer(bench: Bench, precision: str, model: str, prompts, n: int, tokens: int) -> Peer:
    """It samples among the 50 likeliest tokens, its cheap way."""
    rows = bench.tokenizer(model)(prompts).input_ids

    def lap():
        if bench.setup.smoke or bench.setup.device != "cpu" or not ENVIRONMENT.exists():
            raise Skip(f"it needs {ENVIRONMENT.name}, a CPU and a SmolLM2 model")
        job = {"rows": rows, "n": n, "tokens": tokens, "properties": PRECISIONS[precision]}
        return outside_peer(bench, "openvino", str(_gguf(bench, model)), **job).run()

    return Peer(f"OpenVINO, {precision}", lap)


def _gguf(bench: Bench, model: str):
    def write(folder):
        script = ENVIRONMENT / "bin" / "python", ROOT / "benchmarks" / "write_gguf.py"
        subprocess.run([*script, bench.path(model), folder / "model.gguf", "f16"], check=True)

    return made_once(MADE_MODELS / f"{bench.label(model)}-f16", write) / "model.gguf"
