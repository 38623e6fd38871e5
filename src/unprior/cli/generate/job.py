"""What `generate` was asked for, and the ways in which it gets done."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from unprior.cli.common import Bar, note
from unprior.cli.generate.printing import PromptSamples
from unprior.client.requests import ChatPrompt
from unprior.diversity.generating import generate_rows
from unprior.diversity.topping_up import dataset
from unprior.engine.settings import Generation
from unprior.runs.folder import fingerprint
from unprior.sampling.settings import Sampling

if TYPE_CHECKING:
    from unprior.engine import Completion, Guide, Model, Update
    from unprior.stroop.glossary.entries import Glossary


@dataclass(frozen=True)
class GenerateJob:
    """The model and settings of one `generate` command."""

    load: Callable[[], "Model"]
    """Gives the same model every time."""
    sampling: Sampling
    options: Generation
    glossary: "Glossary | None"
    strength: float

    def converse(self) -> None:
        model = self.load()

        from unprior.cli.generate.streaming import converse

        converse(model, self.sampling, self.options, self._guide(model))

    def reply(self, prompt: ChatPrompt) -> None:
        model = self.load()

        from unprior.cli.generate.streaming import print_reply

        print_reply(model, prompt, self.sampling, self.options, self._guide(model))

    def all_at_once(self, prompts: Sequence[ChatPrompt], bar: Bar) -> Generator[PromptSamples]:
        """Yield each prompt's samples, from one batch that is refilled as samples end."""
        model, options = self.load(), self.options

        from unprior.engine import decode, in_order

        updates = decode(model, prompts, self.sampling, options, guide=self._guide(model))
        counted = _counted(updates, len(prompts) * options.n, bar)
        yield from zip(prompts, in_order(counted, options.n), strict=True)

    def in_batches(
        self, prompts: Sequence[ChatPrompt], out: Path | None, bar: Bar
    ) -> Generator[PromptSamples]:
        """Yield the same samples in fixed batches, which a run folder saves and Ray shares out."""
        rows = generate_rows(
            self.load,
            prompts,
            out,
            self.sampling,
            self.options,
            guide=self._guide if self.glossary else None,
            guidance=self._guidance(),
            progress=bar,
        )
        with closing(rows):
            for row in rows:
                yield row["prompt"], _completions()(row["completions"])

    def dataset(
        self, prompts: Sequence[ChatPrompt], out: Path, max_samples: int | None, bar: Bar
    ) -> Generator[PromptSamples]:
        """Yield the samples that became a data set's rows, and then say how it went."""
        result = dataset(
            self.load,
            prompts,
            out,
            self.sampling,
            self.options,
            max_samples=max_samples,
            guide=self._guide if self.glossary else None,
            guidance=self._guidance(),
            progress=bar,
        )
        yield from ((prompt, _completions()(kept)) for prompt, kept in result.samples)
        note(" ".join([result.report.finding, *result.report.notes]))

    def _guidance(self) -> dict[str, object]:
        if not self.glossary:
            return {}
        digest = fingerprint(self.glossary.entries)[:16]
        return {"glossary_hash": digest, "glossary_strength": self.strength}

    def _guide(self, model: "Model") -> "Guide | None":
        if not self.glossary:
            return None
        from unprior.stroop.remedy import glossary_guide

        return glossary_guide(model, self.glossary, strength=self.strength)


def _counted(updates: Iterator["Update"], total: int, bar: Bar) -> Iterator["Update"]:
    done = 0
    bar(done, total)
    for update in updates:
        done += update.completion is not None
        bar(done, total)
        yield update


@cache
def _completions() -> Callable[[object], list["Completion"]]:
    from unprior.engine import Completion

    return TypeAdapter(list[Completion]).validate_python
