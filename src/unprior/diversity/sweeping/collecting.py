"""Draws a sweep's samples into its run folder, and scores them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from statistics import fmean

from unprior.client.requests import ChatPrompt, SampledText, SampleRequest, prompt_text
from unprior.client.sampling import ChatModel, draw_rows, requests_in_batch
from unprior.diversity.metrics.lexical import sample_metrics
from unprior.diversity.metrics.meanings import distinct_meanings
from unprior.diversity.metrics.model_based import add_metric
from unprior.diversity.metrics.scores import PADDED, PADDED_TOKENS, Scores
from unprior.diversity.settings import SweepOptions
from unprior.diversity.sweeping.plan import SweepPlan
from unprior.diversity.sweeping.tasks import Task
from unprior.diversity.texts import SAMPLES
from unprior.runs.folder import Progress, Record, RunFolder
from unprior.sampling.settings import Preset, Sampling

FRESH_SEED = 1_000_003

Conditions = Mapping[str, Preset]


@dataclass
class Collector:
    """Samples conditions on the plan's prompts and tasks, and counts the tokens."""

    run: RunFolder
    source: ChatModel
    plan: SweepPlan
    options: SweepOptions
    likelihood: bool = True
    progress: Progress | None = None
    embedder: str | None = None
    """With one, the samples' distinct meanings are counted."""
    tokens: int = 0
    _done: int = field(default=0, init=False)
    _ahead: int = field(default=0, init=False)

    def expect(self, conditions: int) -> None:
        """Tell the progress bar how many conditions are to be sampled next."""
        self._ahead = self._done + conditions * (len(self.plan.prompts) + len(self.plan.tasks))

    def creative(self, conditions: Conditions, fresh: bool = False) -> dict[str, Scores]:
        options, prompts = self.options, self.plan.prompts
        request = self._request(options.max_tokens, options.n, fresh)
        file = "fresh_samples.jsonl" if fresh else SAMPLES
        found = {}
        for name, drawn in self._draw(file, conditions, prompts, request, creative=True).items():
            texts = {prompt: [each.text for each in samples] for prompt, samples in drawn.items()}
            found[name] = Scores.of_texts(texts)
            for prompt, samples in drawn.items():
                unknown = {} if self.likelihood else {"logprob": None}
                metrics = sample_metrics(samples) | unknown
                found[name].add(prompt, metrics | (_padded(metrics) if self.embedder else {}))
        return found

    def add_meanings(self, scores: Mapping[str, Scores], fresh: bool = False) -> None:
        if self.embedder:
            metric = distinct_meanings(self.embedder)
            add_metric(self.run, replace(metric, file="fresh_" * fresh + metric.file), scores)

    def add_accuracy(
        self, scores: Mapping[str, Scores], conditions: Conditions, fresh: bool = False
    ) -> None:
        options, tasks = self.options, self.plan.tasks
        n = options.confirm_samples if fresh else options.task_samples
        request = self._request(options.task_tokens, n, fresh)
        file = "fresh_replies.jsonl" if fresh else "replies.jsonl"
        prompts = [task.prompt for task in tasks]
        for name, drawn in self._draw(file, conditions, prompts, request, creative=False).items():
            for task in tasks:
                scores[name].add(task.prompt, _task_metrics(task, drawn[task.prompt]))

    def resample(self, conditions: Conditions, names: Sequence[str]) -> dict[str, Scores]:
        chosen = {name: conditions[name] for name in names}
        self.expect(len(chosen))
        scores = self.creative(chosen, fresh=True)
        self.add_meanings(scores, fresh=True)
        self.add_accuracy(scores, chosen, fresh=True)
        return scores

    def _request(self, max_tokens: int, n: int, fresh: bool) -> SampleRequest:
        """What the requests of one kind share. `_draw` fills in the prompt and the sampling."""
        seed = self.options.seed + fresh * FRESH_SEED
        return SampleRequest("", Sampling(), max_tokens, n, seed, self.options.thinking)

    def _draw(
        self,
        file: str,
        conditions: Conditions,
        prompts: Sequence[ChatPrompt],
        request: SampleRequest,
        creative: bool,
    ) -> dict[str, dict[str, list[SampledText]]]:
        tasks = {
            f"{name} {number}": (
                name,
                replace(request, prompt=prompt, sampling=each.sampling, distinct=each.distinct),
            )
            for (name, each), (number, prompt) in product(conditions.items(), enumerate(prompts))
        }
        batch_size = requests_in_batch(request.n)
        if creative:  # a condition to a batch: a paused one then equals its twin, to the last bit
            batch_size = min(batch_size, len(prompts))
        work = partial(_rows, self.source, creative)
        drawn: dict[str, dict[str, list[SampledText]]] = {name: {} for name in conditions}
        for row in self.run.complete(file, tasks, work, batch_size, self._report):
            samples = drawn[row["condition"]][row["prompt"]] = [
                SampledText(**s) for s in row["samples"]
            ]
            self.tokens += sum(sample.tokens or 0 for sample in samples)
        self._done += len(tasks)
        return drawn

    def _report(self, done: int, total: int) -> None:
        if self.progress:
            self.progress(self._done + done, max(self._ahead, self._done + total))


def _rows(
    source: ChatModel, diagnose: bool, batch: list[tuple[str, SampleRequest]]
) -> Iterator[Record]:
    drawn = draw_rows(source, [request for _, request in batch], diagnose)
    for (name, request), row in zip(batch, drawn, strict=True):
        yield {"condition": name, "prompt": prompt_text(request.prompt), **row}


def _padded(metrics: Mapping[str, float | None]) -> dict[str, float | None]:
    """Return the log-probability a token, as if short samples were padded with certain tokens.

    A rare name is no sign of nonsense, but in an answer of two tokens it multiplies the perplexity.
    """
    logprob, tokens = metrics["logprob"], metrics["tokens"] or 0
    return {PADDED: logprob and logprob * min(tokens / PADDED_TOKENS, 1)}


def _task_metrics(task: Task, replies: Sequence[SampledText]) -> dict[str, float]:
    cut = [reply.finish_reason == "length" for reply in replies]
    passed = fmean(map(task.passes, [reply.text for reply in replies], cut))
    return {
        "accuracy": passed,
        f"accuracy_{task.kind}": passed,
        "replies_cut_off": fmean(cut),
        "replies_unanswered": fmean(reply.unanswered for reply in replies),
    }
