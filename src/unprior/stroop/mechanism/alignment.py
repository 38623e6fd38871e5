"""From a prompt's characters to its tokens, and from one prompt's tokens to another's."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, pairwise

from unprior.engine import Model, Run, Site, encode_question, shared_length
from unprior.errors import UsageError
from unprior.stroop.mechanism.sites import ROLES
from unprior.stroop.prompts import Chat, Span, answers, encode, render
from unprior.stroop.trials import Trial


@dataclass(frozen=True)
class EncodedTrial:
    """A prompt and its two answers, in tokens."""

    tokens: list[int]
    answers: list[list[int]]
    spans: dict[str, range]
    """The positions of each role."""

    @property
    def cuts(self) -> list[int]:
        """The bounds of the spans and of the text around them, in order."""
        bounds = ((span.start, span.stop) for span in self.spans.values())
        return [0, *chain(*sorted(bounds)), len(self.tokens)]

    def positions(self, roles: Iterable[str]) -> list[int]:
        return [position for role in roles for position in self.spans[role]]


@dataclass(frozen=True)
class PromptedModel:
    """A model, and whether it is asked through its chat template."""

    model: Model
    chat: Chat | None

    def encode(self, trial: Trial, neutral: str | None = None) -> EncodedTrial:
        """The conflict prompt or, given `neutral`, a control. Refuses what cannot be patched."""
        if len(trial.style.mentions) > len(ROLES):
            raise UsageError(
                f"style {trial.style.name!r} has more mentions than the three that are patched: "
                "use {word} twice and {target} once"
            )
        prompt = render(trial.style, trial.item, neutral, self.chat)
        tokens, choices = encode_question(
            self.model, prompt.text, answers(trial.item), self.chat is not None
        )
        spans = {role: self._covering(prompt.text, getattr(prompt, role), tokens) for role in ROLES}
        encoded = EncodedTrial(tokens, choices, spans)
        if not all(spans.values()) or encoded.cuts != sorted(encoded.cuts):
            raise UsageError("two of its words share a token: part them in the template")
        return encoded

    def run(self, encoded: EncodedTrial, sites: Iterable[Site]) -> Run:
        return Run(self.model, encoded.tokens, encoded.answers, sites)

    def _covering(self, text: str, span: Span, tokens: list[int]) -> range:
        """Return the token positions of a span of text, with the space before it.

        It uses prefixes, since not every tokenizer gives offsets.
        """
        prefixes = [text[: span[0]].rstrip(" "), text[: span[1]]]
        before, through = encode(self.model, self.chat, prefixes)
        whole = shared_length(through, tokens)
        runs_on = whole < len(through)  # the word's last token takes in what follows it
        return range(shared_length(before, tokens), whole + runs_on)


def stretch(span: range, length: int) -> list[int]:
    """`length` positions spread over `span`, ending on its last, which sees the whole word."""
    return [max(0, span.start + (step * len(span) - 1) // length) for step in range(1, length + 1)]


def counterparts(donor: EncodedTrial, receiver: EncodedTrial) -> list[int]:
    """For each of the receiver's positions, the donor's that stands for it, span by span."""
    pieces = zip(pairwise(donor.cuts), pairwise(receiver.cuts), strict=True)
    return [at for given, (start, stop) in pieces for at in stretch(range(*given), stop - start)]
