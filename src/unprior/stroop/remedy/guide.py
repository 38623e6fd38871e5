"""`glossary_guide`: what `generate` takes as `guide` to follow a glossary."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from unprior.engine import Batched, Conversation, EncodedPrompt, Guide, Mix, Model, checked_model
from unprior.stroop.glossary.reading import GlossarySource, read_glossary
from unprior.stroop.remedy.contexts import Definitions
from unprior.stroop.remedy.weighting import AdaptiveContrast
from unprior.stroop.settings import GLOSSARY_STRENGTH

PLAUSIBILITY = 0.01


@dataclass(frozen=True)
class GlossaryGuide:
    definitions: Definitions
    contrast: Mix | None

    def contexts(
        self, prompt: str | Conversation, encode: Callable[[str | Conversation], EncodedPrompt]
    ) -> list[EncodedPrompt]:
        given = encode(prompt)  # refuses a malformed prompt in the engine's own words
        versions = self.definitions.with_and_without(prompt)[: 2 if self.contrast else 1]
        return [given if version == prompt else encode(version) for version in versions]

    def mix(self) -> Mix | None:
        return Batched(_IfPaired(self.contrast)) if self.contrast else None


@dataclass(frozen=True)
class _IfPaired:
    """A prompt that uses no term has one context. Equal for equal contrasts, of any glossary."""

    contrast: Mix

    def __call__(self, logits: Tensor) -> Tensor:
        return self.contrast(logits) if len(logits) > 1 else logits[0]


def glossary_guide(
    model: Model,
    glossary: GlossarySource,
    *,
    strength: float = GLOSSARY_STRENGTH,
    encoding: str | None = None,
) -> Guide:
    """Puts the definitions of the terms that a prompt uses in it, close to its request.

    `glossary` is a file's path, `example`, or a mapping of definitions. A `strength` above 0 also
    contrasts the prompt with one that lacks the definitions.
    """
    checked_model(model)
    contrast = AdaptiveContrast(strength=strength, plausibility=PLAUSIBILITY)
    definitions = Definitions(read_glossary(glossary, encoding))
    return GlossaryGuide(definitions, contrast if strength else None)
