"""Classifier-free guidance: steers a sample away from a negative prompt."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from unprior.engine import Batched, Contrast, Conversation, EncodedPrompt, Mix


@dataclass(frozen=True)
class NegativePromptGuide:
    """Samples from log p- + scale * (log p - log p-), as transformers does.

    With no `negative` tokens, the negative context is the prompt's last token alone.
    """

    negative: EncodedPrompt | None
    scale: float

    def contexts(
        self, prompt: str | Conversation, encode: Callable[[str | Conversation], EncodedPrompt]
    ) -> list[EncodedPrompt]:
        positive = encode(prompt)
        return [positive, self.negative or replace(positive, tokens=positive.tokens[-1:])]

    def mix(self) -> Mix:
        return Batched(Contrast(weight=self.scale - 1, plausibility=0))
