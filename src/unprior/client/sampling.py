"""Samples from a local or a served model, through one function."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, TypeAlias

from unprior.client.connection import Connection
from unprior.client.endpoint import Endpoint, find_endpoint
from unprior.client.requests import ChatPrompt, SampledText, SampleRequest, messages_of, prompt_text
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.runs.folder import Record
from unprior.studies import ModelSource, model_loader

if TYPE_CHECKING:
    from unprior.engine import Completion, Model

# Enough to keep a batch full while its short samples end, and few enough that a kill loses little.
BATCH_SAMPLES = 256

ChatModel: TypeAlias = "Model | Endpoint"
"""A local or a served model. Either can be given to `RunFolder.begin`."""
ChatModelSource: TypeAlias = "ModelSource | Endpoint | Callable[[], ChatModel]"


def chat_model_loader(model: object) -> Callable[[], ChatModel]:
    """As `model_loader`, but also for an `Endpoint` or the URL of a server with one model."""
    if isinstance(model, str) and "://" in model:
        connection = Connection(model)
        return lambda: find_endpoint(connection)
    return model_loader(model, also=Endpoint)


def draw(
    source: ChatModel, requests: Sequence[SampleRequest], diagnose: bool = False
) -> list[list[SampledText]]:
    """Return each request's samples. `diagnose` adds their likelihood, and what XTC did.

    The random draws follow from seed, prompt and sample number alone. So, rounding aside, batching
    and resuming change nothing, and two settings give the same text until they first disagree.
    """
    return list(_stream(source, requests, diagnose))


def draw_rows(
    source: ChatModel, requests: list[SampleRequest], diagnose: bool = False
) -> Iterator[Record]:
    """`draw` as work for a run folder: `{"samples": [...]}` for each request, as it ends."""
    return ({"samples": list(map(asdict, each))} for each in _stream(source, requests, diagnose))


def requests_in_batch(n: int) -> int:
    return max(1, BATCH_SAMPLES // n)


def example_of(source: ChatModel, prompt: ChatPrompt) -> object:
    """The prompt as the model gets it, for `RunFolder.begin`."""
    return (
        None if isinstance(source, Endpoint) else source.example_tokens([as_given(source, prompt)])
    )


def as_given(model: "Model", prompt: ChatPrompt) -> str:
    """Return the prompt in the model's chat template, if it has one, with a fixed date."""
    if not model.has_chat_template:
        if not isinstance(prompt, str):
            raise UsageError(
                f"{model.name} has no chat template for a conversation: give it single prompts"
            )
        return prompt
    return model.render_chat(messages_of(prompt), date="1 January 2025")


def check_prompts(model: "Model", prompts: Sequence[ChatPrompt]) -> None:
    """Refuse at once a prompt that does not fit, rather than when its turn comes."""
    encoded = model.encode_prompts([as_given(model, prompt) for prompt in prompts])
    for prompt, tokens in zip(prompts, encoded, strict=True):
        model.room_after(len(tokens), f"the prompt {prompt_text(prompt)[:40]!r}")


def _stream(
    source: ChatModel, requests: Sequence[SampleRequest], diagnose: bool
) -> Iterator[list[SampledText]]:
    if isinstance(source, Endpoint):
        yield from source.stream(requests, diagnose)
        return
    from unprior.engine import generate_each

    def options_of(request: SampleRequest) -> Generation:
        return Generation(
            n=request.n,
            max_tokens=request.max_tokens,
            seed=request.seed,
            thinking=request.thinking,
            chat=request.chat,
            distinct=request.distinct,
            explain=diagnose,
            logprobs=0 if diagnose else None,
        )

    for options, alike in groupby(requests, options_of):
        prompts, samplings = zip(*((each.prompt, each.sampling) for each in alike), strict=True)
        firsts = [0] * len(prompts)  # or a prompt's draws would differ from setting to setting
        for completions in generate_each(source, prompts, samplings, options, firsts=firsts):
            yield [_sample(each, diagnose) for each in completions]


def _sample(completion: "Completion", diagnose: bool) -> SampledText:
    tokens, reasoning = len(completion.token_ids), completion.reasoning
    sample = SampledText(completion.text, completion.finish_reason, tokens, reasoning=reasoning)
    if not diagnose:
        return sample
    logprobs = [token.logprob for token in completion.logprobs]
    xtc = asdict(completion.xtc) if completion.xtc else None
    return replace(sample, logprob=fmean(logprobs) if logprobs else None, xtc=xtc)
