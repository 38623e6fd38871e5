"""Write `release-0.1.0.tar.xz`: a run folder of every kind, and the models and inputs behind them.

The archive stands for what users have on disk, so it is written once, by the released code:

    git worktree add /tmp/release 4592f30
    PYTHONPATH=/tmp/release/src:/tmp/release/tests python tests/compatibility/write_release.py

Reports are left out, since they are large and every command writes its own again.
"""

import json
import tarfile
import tempfile
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import tiny

from unprior.cli.main import main

ARCHIVE = Path(__file__).resolve().with_name("release-0.1.0.tar.xz")
TEACH = "--demonstrations shown.csv --max-tokens 4"
SIMULATE = "--simulator t5 --simulator-epochs 1"
SWEEP = (
    "diversity sweep -m llama --prompts prompts.txt --tasks tasks.csv --conditions medium "
    "-n 2 --max-tokens 8 --task-tokens 4 --confirm-samples 1 --no-embedding"
)
# Each command writes the folder of its name, and later ones read it.
COMMANDS = {
    "generate": "generate -m llama --prompts prompts.txt -n 2 --max-tokens 8 --seed 0",
    "sweep": SWEEP,
    "other-sweep": f"{SWEEP} --seed 1 --match none",
    "compare-sweeps": "diversity compare sweep other-sweep",
    "measure": "diversity measure texts.csv -m llama",
    "ifeval": "diversity ifeval -m llama --prompts ifeval.jsonl --conditions medium --max-tokens 4",
    "ifeval-score": "diversity ifeval --prompts ifeval.jsonl --responses responses.csv",
    "judge": "diversity judge texts.csv --judge llama --max-tokens 2",
    "pairs": "diversity study export texts.csv",
    "study": "diversity study analyze pairs.csv --key pairs",
    "stroop": "stroop measure -m llama --per-family 4 --neutrals 1 --only-style game",
    "regression": "stroop analyze stroop",
    "patch": "stroop patch -m llama --per-family 1 --neutrals 2",
    "audit": "audit glossary.csv -m llama",
    "rationales": f"distill rationalize example --limit 8 -m llama {TEACH}",
    "trained": "distill train rationales --student llama --epochs 1",
    "distilled": f"distill run example --limit 10 -m llama {TEACH} {SIMULATE} --student t5 "
    "--epochs 1",
    "evaluation": f"distill evaluate trained --questions example --limit 14 {SIMULATE}",
    "compare-students": "distill compare distilled",
    "sheets": "distill rate export rationales",
    "ratings": "distill rate analyze sheets.csv --key sheets",
}
ASK = ["Is the tide in?", "--choices", "yes|no", "--json"]
ANSWERS = {
    "pairs": {"creativity": "A", "quality": "B"},
    "sheets": {"grammatical": "yes", "informative": "no", "supportive": "yes"},
}
THINGS = ["cat", "boat", "tide"]
CHECK = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
FILES = {
    "prompts.txt": [f"The {thing}" for thing in THINGS],
    "tasks.csv": ["prompt,max_words", "the sea,3", "the sky,50"],
    "texts.csv": ["prompt,condition,text"]
    + [
        f"The {thing},{condition},The {thing} {verb} on the {condition} mat"
        for thing in THINGS[:2]
        for condition in ("baseline", "medium")
        for verb in ("sat", "came in")
    ],
    "ifeval.jsonl": [json.dumps({"prompt": thing} | CHECK) for thing in THINGS],
    "responses.csv": ["prompt,response", "cat,Yes", 'boat,"No, no"', "tide,In"],
    "glossary.csv": ["term,definition,distractor"] + [f"{each},a shovel,pet" for each in THINGS],
    "shown.csv": ["question,answer,rationale", "Wet?,yes,Rain."],
}


@contextmanager
def working_in(home):
    """Paths in `home` stay relative: a student records its teacher's, and the archive moves."""
    home, resolve = Path(home).resolve(), Path.resolve

    def relative(path, strict=False):
        full = resolve(path, strict)
        return full.relative_to(home) if full.is_relative_to(home) else full

    with chdir(home), patch.object(Path, "resolve", relative):
        yield


def write_inputs():
    small = {"hidden_size": 8, "num_attention_heads": 2, "tie_word_embeddings": False}
    llama = {"num_hidden_layers": 2, "intermediate_size": 8, "max_position_embeddings": 4096}
    t5 = {"num_hidden_layers": 1, "num_decoder_layers": 1, "d_kv": 4, "d_ff": 8, "dropout_rate": 0}
    for name, changes in {"llama": llama, "t5": t5}.items():
        tiny.network(name, **small | changes).save_pretrained(name)
        tiny.tokenizer().save_pretrained(name)
    for name, lines in FILES.items():
        Path(name).write_text("\n".join(lines) + "\n")


def rate(name):
    items = json.loads(Path(name, "key.json").read_text())["items"]
    rows = [{"id": item} | ANSWERS[name] for item in items]
    lines = [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
    Path(f"{name}.csv").write_text("\n".join(lines))


def without_owner(entry):
    entry.mtime, entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, 0, "", ""
    return entry


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, working_in(home):
        write_inputs()
        for name, command in COMMANDS.items():
            assert main([*command.split(), "--out", name]) == 0, name
            if name in ANSWERS:
                rate(name)
        for name in ("trained", "distilled"):
            with Path(f"{name}-answer.json").open("w") as answer, redirect_stdout(answer):
                assert main(["distill", "ask", name, *ASK]) == 0
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and path.name not in ("report.html", ".lock"):
                    archive.add(path, filter=without_owner)
