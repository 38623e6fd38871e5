"""A request for samples and the samples that answer it, for local and served models alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from unprior.sampling.settings import Sampling

ChatPrompt = str | Sequence[Mapping[str, str]]
"""A user's message, or a whole conversation."""


def messages_of(prompt: ChatPrompt) -> Sequence[Mapping[str, str]]:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt


def prompt_text(prompt: ChatPrompt) -> str:
    """Return a prompt as tables and reports show it. A conversation has `role: content` lines."""
    if isinstance(prompt, str):
        return prompt
    return "\n".join(f"{message['role']}: {message['content']}" for message in prompt)


@dataclass(frozen=True)
class SampleRequest:
    """`n` samples for one prompt."""

    prompt: ChatPrompt
    sampling: Sampling
    max_tokens: int
    n: int = 1
    seed: int = 0
    thinking: bool | None = False
    """Let a reasoning model think before it answers. None leaves that to its template."""
    any_temperature: bool = False
    """If a server refuses `sampling`'s temperature, accept the server's own."""
    chat: bool = True
    """False continues the prompt's text, with no chat template."""
    distinct: bool = False
    """Make the samples avoid each other. Of servers, only `unprior serve` can."""


@dataclass(frozen=True)
class SampledText:
    """One sample, as a run folder stores it."""

    text: str
    """The answer, without any thinking. Empty if the sample was cut off while thinking."""
    finish_reason: str
    """`length` if it was cut off at `max_tokens`."""
    tokens: int | None = None
    logprob: float | None = None
    """The mean over its tokens, under the unmodified model."""
    xtc: dict[str, float] | None = None
    """Counts of `steps`, `could_act` and `acted`, and `mass_removed`; from a local model only."""
    reasoning: str = ""
    """What the model thought before its answer."""

    @property
    def unanswered(self) -> bool:
        """Whether the model thought and never reached an answer."""
        return bool(self.reasoning) and not self.text.strip()
