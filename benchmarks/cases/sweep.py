"""`diversity sweep`, cut down to the baseline and one setting, with no embeddings."""

from benchmarks.case import Contest, case
from benchmarks.clients import HOST
from benchmarks.limit import Work
from benchmarks.memory import peak_of
from benchmarks.servers import our_server
from benchmarks.timing import clocked
from benchmarks.workloads import ROOT
from unprior.client.connection import Connection
from unprior.diversity.endpoint import connect
from unprior.diversity.settings import SweepOptions
from unprior.diversity.sweeping import sweep
from unprior.sampling.settings import DEFAULT_PRESET

BUNDLED = ROOT / "src" / "unprior" / "diversity" / "data"


def choices(bench):
    count, tokens = bench.size((8, 24), (2, 6))
    prompts, tasks = bench.folder() / "prompts.csv", bench.folder() / "tasks.jsonl"
    for file, lines in ((prompts, count + 1), (tasks, count)):
        file.write_bytes(b"\n".join((BUNDLED / file.name).read_bytes().splitlines()[:lines]))
    sizes = {"max_tokens": tokens, "task_tokens": tokens, "confirm_samples": 2}
    return {
        "conditions": DEFAULT_PRESET,
        "match": "none",
        "prompts": prompts,
        "tasks": tasks,
        **sizes,
    }


@case("library", 14)
@case("server", 24, served=True)
def library(bench, served=False):
    own = {"conditions": "medium"} if served else {}  # a server's sweep leaves the default out
    options = SweepOptions(**choices(bench) | own, embedding=False)
    server = served and our_server(bench)
    source = (
        connect(Connection(f"http://{HOST}:{server.port}/v1"), None) if served else bench.model()
    )

    def ours():
        lap = clocked(sweep, source, bench.folder(), options)()
        remark = f"{lap.result.summary['generated_tokens']:,} tokens"
        return lap._replace(remark=remark, peak=served and peak_of(server.process.pid))

    def work(result):
        """Of the new tokens alone, as if no two samples began alike."""
        shape = bench.shape()
        flops = 2 * (shape.body + shape.head) * result.summary["generated_tokens"]
        return Work(flops, shape.weights_read(options.max_tokens))

    return Contest("2 conditions, 8 prompts × 4 samples, 8 tasks", ours, work=work)


@case("cli", 15, warm=False)
def cli(bench):
    words = [f"--{name.replace('_', '-')}={value}" for name, value in choices(bench).items()]
    ours = bench.study_command("diversity", "sweep", *words, "--no-embedding", *bench.flags())
    return Contest("`diversity sweep`, the same", ours)


@case("report", 20, warm=False)
def report(bench):
    """The bundled prompts and tasks, on a tiny model and with short samples."""
    sizes = {"max_tokens": 8, "task_tokens": 2, "task_samples": 1, "confirm_samples": 1}
    sizes = bench.size(sizes | {"conditions": "presets", "match": "none"}, choices(bench))
    options = SweepOptions(**sizes, embedding=False)
    again = clocked(sweep, bench.model("tiny"), bench.folder(), options)
    conditions = len(again().result.summary["conditions"])
    return Contest(f"A repeat of a finished sweep of {conditions} conditions", again, patience=4)
