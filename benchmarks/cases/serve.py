"""`unprior serve`, beside llama-server, `transformers serve`, lm-eval's `hf` and our own rate."""

import json
from itertools import count
from statistics import median

import unprior
from benchmarks.case import Contest, Peer, Skip, case, same_numbers
from benchmarks.clients import HOST, run_clients
from benchmarks.memory import peak_of
from benchmarks.servers import SLOTS, llama_server, our_server, transformers_server
from benchmarks.timing import Lap, clocked
from benchmarks.workloads import SAMPLING, SHARED_DATA, unrelated

QUESTIONS = SHARED_DATA / "questions" / "commonsenseqa" / "dev_rand_split.jsonl"
BATCH = 16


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


@case("lm-eval", 90, questions=80, shots=0)
@case("lm-eval-5-shot", 90, questions=16, shots=5)
def harness(bench, questions, shots):
    """lm-eval scores each choice's text, through our server and with its own `hf` back end.

    Each question has shots of its own, as lm-eval draws them, and no rival sees a question twice.
    """
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM
    from lm_eval.models.openai_completions import LocalCompletionsAPI

    if not QUESTIONS.exists():
        raise Skip("CommonsenseQA is not in ../shared/data")
    rows = [*map(json.loads, QUESTIONS.read_text("utf-8").splitlines())]
    rows, questions = bench.size((rows[12:], questions), (rows[:12], 2))

    def requests(lap):
        for number in range(lap * questions, (lap + 1) * questions):
            *examples, row = (
                rows[(number * (shots + 1) + at) % len(rows)] for at in range(shots + 1)
            )
            solved = [_asked(each) + _choices(each)[each["answerKey"]] for each in examples]
            for choice in _choices(row).values():
                yield Instance(
                    "loglikelihood", {}, ("\n\n".join([*solved, _asked(row)]), choice), 0
                )

    def client():
        url = f"http://{HOST}:{our_server(bench).port}/v1/completions"
        options = {"tokenizer_backend": "huggingface", "add_bos_token": True}
        return LocalCompletionsAPI(url, model=bench.path(), batch_size=BATCH, **options)

    def hf():
        return HFLM(bench.plain(), tokenizer=bench.tokenizer(), batch_size=BATCH)

    def rival(back_end):
        laps = count()

        def lap():
            scorer = bench.kept(back_end.__name__, back_end)
            seconds, answers, *_ = clocked(scorer.loglikelihood, [*requests(next(laps))])()
            peak = peak_of(our_server(bench).process.pid) if back_end is client else None
            return Lap(seconds, [score for score, _ in answers], peak)

        return lap

    return Contest(
        f"{questions} CommonsenseQA questions × 5 choices, {shots}-shot, in batches of {BATCH}",
        rival(client),
        [Peer("lm-eval hf", rival(hf), "plain", agreement=same_numbers)],
        patience=40,
    )


def _asked(row):
    return f"Question: {row['question']['stem']}\nAnswer:"


def _choices(row):
    return {choice["label"]: " " + choice["text"] for choice in row["question"]["choices"]}
