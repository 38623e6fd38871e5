"""`unprior serve`, beside llama-server, `transformers serve` and our own offline rate."""

from itertools import count
from statistics import median

import unprior
from benchmarks.case import Contest, Peer, case
from benchmarks.clients import run_clients
from benchmarks.memory import peak_of
from benchmarks.servers import SLOTS, llama_server, our_server, transformers_server
from benchmarks.timing import Lap, clocked
from benchmarks.workloads import SAMPLING, unrelated


def bodies(server, prompts, tokens):
    return [server.fields | {"prompt": text, "max_tokens": tokens} for text in prompts]


@case("01-client", 32, clients=1)
@case("08-clients", 44, clients=8)
@case("32-clients", 62, clients=32)
def crowd(bench, clients):
    """All clients send one request at once. The other servers stand idle meanwhile."""
    length, tokens = bench.size((48, 48), (8, 2))

    def batches():
        """Every rival gets the same prompts, and none of them twice."""
        return (unrelated(clients, length, (length, lap)) for lap in count())

    def served(start, prompts):
        def lap():
            server = start(bench)
            answers = run_clients(server.port, bodies(server, next(prompts), tokens), clients)
            remark = f"{answers.tokens / answers.seconds:.0f} tokens/s"
            if answers.waits:
                remark += f", the first after {median(answers.waits) * 1e3:,.0f} ms"
            if answers.tokens != clients * tokens:
                remark += f", only {answers.tokens} tokens"
            return Lap(answers.seconds, peak=peak_of(server.process.pid), remark=remark)

        return lap

    def offline(prompts):
        options = {"max_tokens": tokens, "min_tokens": tokens, "chat": False}
        return lambda: clocked(
            unprior.generate, bench.model(), next(prompts), SAMPLING, **options
        )()

    def work(_):
        prompts = bench.tokenizer()(next(batches())).input_ids
        return bench.shape().decoding((prompt, [0] * tokens) for prompt in prompts)

    return Contest(
        f"{clients} streaming, each {length} prompt tokens and {tokens} new",
        served(our_server, batches()),
        [
            Peer("unprior, offline", offline(batches()), "own"),
            Peer("llama-server", served(llama_server, batches())),
            Peer("transformers serve", served(transformers_server, batches()), "plain"),
        ],
        work,
        patience=13,
    )


@case("memory", 45, warm=False)
def memory(bench):
    """The budget holds under 1,500 tokens of SmolLM2-135M, so the first tenth fills it."""
    server, each, laps = our_server(bench, "--memory", "64"), bench.size(200, 2), count()

    def ours():
        seconds, resident = 0, []
        for _ in range(10):
            prompts = unrelated(each, 9, next(laps))
            seconds += run_clients(server.port, bodies(server, prompts, 4), SLOTS).seconds
            resident.append(server.process.memory_info().rss / 2**20)
        remark = f"{resident[0]:,.0f} MiB after {each}, and {resident[-1]:,.0f} after all"
        return Lap(seconds, peak=peak_of(server.process.pid), remark=remark)

    return Contest(f"{10 * each:,} short requests, with `--memory 64`", ours)
