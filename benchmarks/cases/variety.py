"""`distinct`, bans and JSON beside the same sampling without them; data sets and clichés."""

import json
import re
from collections import Counter
from functools import partial

import unprior
from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, Peer, Skip, case
from benchmarks.clients import run_clients
from benchmarks.memory import peak_of
from benchmarks.peers.plain import UNFILTERED, generated, plain_peer
from benchmarks.servers import llama_server, our_server
from benchmarks.timing import Lap, clocked
from benchmarks.workloads import PROMPTS, SAMPLING, SHARED_DATA, write_table

BANS = 5000
PROBLEMS = SHARED_DATA / "questions" / "gsm8k" / "train.jsonl"


def object_of(**fields):
    closed = {"required": [*fields], "additionalProperties": False}
    return {"type": "object", "properties": fields, **closed}


# No sample finishes it, so each has as many tokens as without a schema.
ENDLESS = object_of(
    title={"type": "string", "maxLength": 30}, story={"type": "string", "minLength": 600}
)
PET = object_of(name={"type": "string", "maxLength": 20}, habit={"type": "string", "maxLength": 60})


def ban_list(texts):
    """Pairs of words from a tenth of the texts, and pairs that none has, though many begin one."""
    words = [re.findall(r"[a-z]+", text.lower()) for text in texts]
    whole = "\n".join(texts).lower()
    met = []
    for text in texts[::10]:
        pairs = re.findall(r"\b[a-z]{3,} [a-z]{3,}\b", text.lower())
        met += [pair for pair in pairs if whole.count(pair) == 1][1:2]
    frequent = [word for word, _ in Counter(word for each in words for word in each).most_common()]
    unmet = (f"{first} {second}" for second in frequent[::-1] for first in frequent[:100])
    return [*met, *(pair for pair in unmet if pair not in whole)][:BANS]


def in_library(bench, prompts, n, tokens, **feature):
    lengths = {"max_tokens": tokens, "min_tokens": 0 if "json_schema" in feature else tokens}
    options = {"n": n, "chat": False, "seed": 0, **lengths, **feature}
    return clocked(unprior.generate, bench.model(), prompts, SAMPLING, **options)


def on_command_line(bench, prompts, n, tokens, distinct=False, ban=None, json_schema=None):
    folder, words = bench.folder(), ["--distinct" if distinct else "--no-distinct"]
    file = write_table(folder / "prompts.csv", ["prompt"], zip(prompts))
    words += ["--prompts", file, "-n", n, "--max-tokens", tokens, "--no-chat", "--seed", 0]
    if ban:
        (folder / "bans.txt").write_text("\n".join(ban), "utf-8")
        words += ["--ban-file", folder / "bans.txt"]
    if json_schema:
        (folder / "schema.json").write_text(json.dumps(json_schema), "utf-8")
    words += ["--json-schema", folder / "schema.json"] if json_schema else ["--min-tokens", tokens]
    sampling = ["--preset", "medium", "--min-p", SAMPLING.min_p]
    return command(*UNPRIOR, "generate", *words, *sampling, *bench.flags())


def on_server(
    bench, prompts, n, tokens, distinct=False, ban=(), json_schema=None, start=our_server
):
    fields = {"n": n, "max_tokens": tokens, "seed": 0, "distinct": distinct, "banned_strings": ban}
    if json_schema:
        form = {"type": "json_schema", "json_schema": {"name": "story", "schema": json_schema}}
        fields |= {"response_format": form, "ignore_eos": False}

    def lap():
        server = start(bench)
        bodies = [server.fields | fields | {"prompt": prompt} for prompt in prompts]
        seconds = run_clients(server.port, bodies, len(bodies)).seconds
        return Lap(seconds, peak=peak_of(server.process.pid))

    return lap


def through_each_interface(build):
    for feature in "distinct", "bans", "json":
        for suffix, way in ("", in_library), ("-cli", on_command_line), ("-server", on_server):
            case(feature + suffix, 30, warm=way != on_command_line, feature=feature, way=way)(build)
    return build


@through_each_interface
@case("distinct-1000", 30, feature="distinct", way=in_library, size=(PROMPTS[:1], 1000, 4))
def steered(bench, feature, way, size=(PROMPTS, 8, 48)):
    prompts, n, tokens = work = bench.size(size, (PROMPTS[:1], 2, 4))
    about = f"{bench.label()}, {len(prompts)} × {n:,} × {tokens} tokens"
    options = {"distinct": True} if feature == "distinct" else {"json_schema": ENDLESS}
    if feature == "bans":
        free = [each.text for group in in_library(bench, *work)().result for each in group]
        options = {"ban": (bans := ban_list(free) or ["once upon"])}
        met = sum(any(ban in text.lower() for ban in bans) for text in free)
        about += f", {len(bans):,} bans, which {met} samples meet"

    peers = [Peer("without it", way(bench, *work), "own")]
    if way is in_library:
        rows = min(n, 32)
        sampling = {"num_return_sequences": rows, **UNFILTERED}
        plain = partial(generated, bench, USUAL, prompts, tokens, **sampling)
        peers.append(plain_peer(plain, n, rows))
    if way is on_server and feature == "json":
        peers.append(Peer("llama-server", on_server(bench, *work, **options, start=llama_server)))
    return Contest(about, way(bench, *work, **options), peers, patience=15)


@case("dataset", 15, rows=20)
@case("dataset-x10-cli", 25, warm=False, rows=200, cli=True)
def data_set(bench, rows, cli=False):
    prompt, rows = "Invent a pet, as JSON with a name and a habit.", bench.size(rows, 1)
    (schema := bench.folder() / "pet.json").write_text(json.dumps(PET), "utf-8")
    words = ["generate", prompt, "-n", rows, "--distinct", "--json-schema", schema, *bench.flags()]

    def library():
        unprior.diversity.dataset(bench.model(), prompt, n=rows, json_schema=PET)

    ours = bench.study_command(*words) if cli else clocked(library)
    return Contest(f"{bench.label()}, {rows} rows", ours)


@case("cliches", 8, count=200)
@case("cliches-x35", 15, count=7000)
@case("cliches-cli", 10, warm=False, count=200, cli=True)
def cliches(bench, count, cli=False):
    if not PROBLEMS.exists():
        raise Skip("GSM8K is not in ../shared/data")
    lines = PROBLEMS.read_text("utf-8").splitlines()[: bench.size(count, 10)]
    texts = [json.loads(line)["question"] for line in lines]
    file = write_table(bench.folder() / "texts.csv", ["text"], zip(texts))
    library = clocked(unprior.diversity.cliches, texts)
    ours = bench.study_command("diversity", "cliches", file) if cli else library
    return Contest(f"{len(texts):,} of GSM8K's problems", ours)
