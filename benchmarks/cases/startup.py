"""From a new process to its first answer."""

import sys

from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, case
from benchmarks.peers.plain import script_peer

OUR_LOAD = """
import sys, unprior
model = unprior.load(sys.argv[1], device=sys.argv[2])
unprior.generate(model, "Once", max_tokens=1, chat=False)
"""
PLAIN_LOAD = """
import sys
from transformers import AutoModelForCausalLM, AutoTokenizer
name, device = sys.argv[1:]
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32" if device == "cpu" else "auto")
inputs = AutoTokenizer.from_pretrained(name)("Once", return_tensors="pt")
model.to(device).generate(**inputs.to(device), max_new_tokens=1)
"""


@case("help", 5, warm=False)
def help_text(bench):
    return Contest("`unprior --help`", command(*UNPRIOR, "--help"))


@case("import", 14, warm=False)
def importing(bench):
    ours = command(sys.executable, "-c", "from unprior import generate, load")
    plain = "from transformers import AutoTokenizer, LlamaForCausalLM"
    return Contest("Import what generation needs", ours, [script_peer(plain)], patience=7)


@case("load", 15, warm=False)
@case("load-1.7B", 25, warm=False, model="1.7B")
def loading(bench, model=USUAL):
    arguments = bench.path(model), bench.setup.device
    return Contest(
        f"Import, load {bench.label(model)} and make one token",
        command(sys.executable, "-c", OUR_LOAD, *arguments),
        [script_peer(PLAIN_LOAD, *arguments)],
    )
