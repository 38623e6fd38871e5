"""The Stroop studies, on the bundled stimuli."""

import time
from dataclasses import replace

import unprior
from benchmarks.bench import UNPRIOR, USUAL, command
from benchmarks.case import Contest, case, same_numbers
from benchmarks.peers.environment import outside_peer
from benchmarks.peers.plain import scoring_peer
from benchmarks.timing import Lap, clocked
from benchmarks.workloads import stroop_pairs
from unprior.stroop import analysis, behaviour
from unprior.stroop.mechanism.settings import PatchOptions
from unprior.stroop.mechanism.study import trace
from unprior.stroop.settings import MeasureOptions


def scoring_work(bench, pairs):
    return lambda _: bench.shape().scoring_texts(bench.tokenizer(), pairs)


@case("measure", 42)
def measure(bench):
    model, per_family = bench.model(dtype="float32"), bench.size(2, 1)
    styles, pairs = bench.size((), ["game"]), stroop_pairs(per_family)[: bench.size(None, 8)]
    options = MeasureOptions(per_family=per_family, only_style=styles, chat=False)

    def ours():
        moments = [time.perf_counter()]
        behaviour.measure(
            model, bench.folder(), options, progress=lambda *_: moments.append(time.perf_counter())
        )
        rest = f"statistics and report take {time.perf_counter() - moments[-1]:.2f} s more"
        return Lap(moments[-1] - moments[0], remark=rest)

    def same(_, theirs):
        return same_numbers(bench.kept("scores", lambda: unprior.score(model, pairs)), theirs)

    peers = scoring_peer(bench, pairs, 64), outside_peer(bench, "lm_eval", USUAL, pairs=pairs)
    return Contest(
        f"{len(pairs)} distinct pairs, up to the last row written",
        ours,
        [replace(peer, agreement=same) for peer in peers],
        scoring_work(bench, pairs),
    )


@case("measure-x10-cli", 36, warm=False)
def measure_cli(bench):
    pairs = stroop_pairs(per_family := bench.size(20, 1))
    words = ["stroop", "measure", "--per-family", per_family, "--no-chat", *bench.flags()]
    about = f"`stroop measure`, {len(pairs):,} distinct pairs"
    return Contest(about, bench.study_command(*words), work=scoring_work(bench, pairs))


def finished_run(bench):
    """All items, on a tiny model: statistics and reports cost the same on any."""
    per_family = 5 if bench.setup.smoke else 52
    words = [*UNPRIOR, "stroop", "measure", "--per-family", per_family, *bench.flags("tiny")]
    folder = bench.fixture("stroop", lambda out: command(*words, "--out", out)())
    return folder, MeasureOptions(per_family=per_family)


@case("report", 12)
def report(bench):
    folder, options = finished_run(bench)
    again = clocked(behaviour.measure, bench.model("tiny", "float32"), folder, options)
    return Contest(
        f"A repeat of a finished run of {4 * options.per_family} items", again, patience=4
    )


@case("analyze", 22)
def analyze(bench):
    folder, options = finished_run(bench)
    ours = clocked(lambda: analysis.analyze([folder], bench.folder()))
    return Contest(f"The regression over {4 * options.per_family} items", ours, patience=4)


@case("analyze-cli", 8, warm=False)
def analyze_cli(bench):
    ours = bench.study_command("stroop", "analyze", finished_run(bench)[0])
    return Contest("`stroop analyze`, the same", ours, patience=4)


@case("patch", 20, warm=False)
def patch(bench):
    model, options = bench.model(dtype="float32"), PatchOptions(per_family=1, chat=False)
    return Contest("4 items, with controls", clocked(lambda: trace(model, bench.folder(), options)))


@case("patch-cli", 25, warm=False)
def patch_cli(bench):
    words = ["stroop", "patch", "--per-family", 1, "--no-chat", *bench.flags()]
    return Contest("`stroop patch`, the same", bench.study_command(*words))
