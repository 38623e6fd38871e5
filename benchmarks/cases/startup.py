"""From a new process to its first answer."""

import sys

from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, case
from benchmarks.peers.plain import script_peer

OUR_LOAD = """
import sys, unprior
name, device, tokens = sys.argv[1], sys.argv[2], int(sys.argv[3])
model = unprior.load(name, device=device)
"""
PLAIN_LOAD = """
import sys, torch
from transformers import AutoModelForCausalLM, AutoTokenizer
name, device, tokens = sys.argv[1], sys.argv[2], int(sys.argv[3])
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32" if device == "cpu" else "auto")
model, tokenizer = model.to(device), AutoTokenizer.from_pretrained(name)
"""
# Our model is not told how long the reply will be, as it is not in real use.
OUR_REPLY = """
import itertools
endless = unprior.Sampling(temperature=0, logit_bias=dict.fromkeys(model.eos_ids, -100))
list(itertools.islice(unprior.stream(model, "Once", endless, chat=False), tokens))
"""
PLAIN_REPLY = """
inputs = tokenizer("Once", return_tensors="pt").to(device)
model.generate(**inputs, do_sample=False, min_new_tokens=tokens, max_new_tokens=tokens)
"""
OUR_SCORE = """
unprior.score(model, [("The keys to the cabinet", " are")])
"""
PLAIN_SCORE = """
ids = tokenizer("The keys to the cabinet are", return_tensors="pt").input_ids.to(device)
with torch.inference_mode():
    model(ids[:, :-1], logits_to_keep=1).logits[0, 0].log_softmax(0)[ids[0, -1]].item()
"""


@case("help", 5, warm=False)
def help_text(bench):
    return Contest("`unprior --help`", command(*UNPRIOR, "--help"))


@case("import", 14, warm=False)
def importing(bench):
    ours = command(sys.executable, "-c", "from unprior import generate, load")
    plain = "from transformers import AutoTokenizer, LlamaForCausalLM"
    return Contest("Import what generation needs", ours, [script_peer(plain)], patience=7)


@case("load", 70, warm=False)
@case("load-GPT-2", 70, warm=False, model="GPT-2")
@case("load-1.7B", 60, warm=False, model="1.7B")
@case("reply", 105, warm=False, tokens=64)
@case("reply-1.7B", 190, warm=False, model="1.7B", tokens=64)
def loading(bench, model=USUAL, tokens=1):
    """A reply of 64 tokens is about the worst for us: it packs most weights, and gains little."""
    tokens = bench.size(tokens, 1)
    about = f"make {tokens} tokens" if tokens > 1 else "make one token"
    return _contest(bench, model, about, OUR_REPLY, PLAIN_REPLY, tokens)


@case("score", 70, warm=False)
@case("score-1.7B", 60, warm=False, model="1.7B")
def scoring(bench, model=USUAL):
    return _contest(bench, model, "score one pair", OUR_SCORE, PLAIN_SCORE)


def _contest(bench, model, about, ours, plain, tokens=0):
    """Three rounds or more, since the first may have to read the weights from the disk."""
    arguments = bench.path(model), bench.setup.device, tokens
    return Contest(
        f"Import, load {bench.label(model)} and {about}",
        command(sys.executable, "-c", OUR_LOAD + ours, *arguments),
        [script_peer(PLAIN_LOAD + plain, *arguments)],
        rounds=3 if model == "1.7B" else 7,
    )
