"""Prints samples, for people or for programs. No torch here, so that a refusal is quick."""

import json
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from itertools import chain
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from unprior.cli.common import Bar, inert, note, progress, stderr, stdout
from unprior.client.requests import ChatPrompt, messages_of, prompt_text
from unprior.engine.settings import Generation
from unprior.sampling.questions import wording_of
from unprior.sampling.settings import Sampling

if TYPE_CHECKING:
    from unprior.engine import Completion

Styled = tuple[str, str]  # text, and a rich style
PromptSamples = tuple[ChatPrompt, list["Completion"]]


def print_results(
    make: Callable[[Bar], Generator[PromptSamples]],
    prompts: int,
    model_name: Callable[[], str],
    sampling: Sampling,
    options: Generation,
    as_json: bool,
) -> None:
    """Print each prompt's samples as they are made. `options` has a seed."""

    def awaited() -> PromptSamples | None:
        with bar.display:  # so it is out of the way while lines are printed
            return next(made, None)

    with progress("Generating") as bar, closing(make(bar)) as made:
        coming = iter(awaited, None)
        # Any refusal comes before anything is printed.
        results: Iterable[PromptSamples] = chain([next(coming)], coming)
        if options.distinct:
            results = _noting_duplicates(results)
        if as_json:
            _print_json(results, model_name(), sampling, options)
        else:
            _print_text(results, prompts, options)


def print_sample(completion: "Completion", label: str = "") -> None:
    if completion.reasoning:
        write_reasoning(completion.reasoning + "\n")
    write((label, "cyan"), *_body(completion))
    _explain(completion)


def write(*parts: Styled) -> None:
    """Print text: styled and made harmless for a terminal, and unchanged for a pipe."""
    if stdout.is_terminal:
        styled = Text.assemble(*((inert(text), style) for text, style in parts))
        stdout.print(styled, end="", soft_wrap=True)
    else:
        print("".join(text for text, _ in parts), end="", flush=True)


def write_reasoning(text: str) -> None:
    """Show thinking on standard error, so that standard output holds only answers."""
    stderr.print(inert(text), style="dim italic", end="", soft_wrap=True)


def limit_met(completion: "Completion", options: Generation) -> str:
    """Return what ended a sample too soon, in words, or "" if nothing did."""
    if completion.finish_reason == "content_filter":
        return "a banned phrase, with no way around it"
    if completion.finish_reason != "length":
        return "a stop while thinking, with no answer" * completion.unanswered
    early = len(completion.token_ids) < options.max_tokens
    limit = "the end of the model's context" if early else f"--max-tokens {options.max_tokens}"
    return limit + " while thinking, with no answer" * completion.unanswered


def _noting_duplicates(results: Iterable[PromptSamples]) -> Iterator[PromptSamples]:
    duplicates: list[bool] = []
    facts: list[bool] = []
    for prompt, completions in results:
        duplicates += [completion.duplicate for completion in completions]
        asked = [each["content"] for each in messages_of(prompt) if each["role"] == "user"]
        facts.append(wording_of(str(asked[-1]) if asked else "") == "fact")
        yield prompt, completions
    if any(duplicates):
        why = ": no other answer was likely enough" * (not all(facts))
        note(f"Only {duplicates.count(False)} of {len(duplicates)} samples came out distinct{why}")
    if any(facts):
        which = "the prompt" if len(facts) == 1 else f"{sum(facts)} of {len(facts)} prompts"
        note(
            f"Distinct sampling took {which} to have one right answer, and changed nothing there. "
            'If many are right, begin the request with "Suggest" or "Invent"'
        )


def _print_text(results: Iterable[PromptSamples], prompts: int, options: Generation) -> None:
    cuts: Counter[str] = Counter()
    for prompt, completions in results:
        if prompts > 1:
            write((f"> {prompt_text(prompt)}\n\n", "bold"))
        for number, completion in enumerate(completions, 1):
            label = f"[{number}{', a duplicate' * completion.duplicate}] "
            print_sample(completion, label if options.n > 1 else "")
            write(("\n" if prompts * options.n > 1 else "", ""))
            cuts[limit_met(completion, options)] += 1
    for limit, count in cuts.items():
        if limit:
            note(f"{count} of {cuts.total()} samples ended at {limit}")


def _print_json(
    results: Iterable[PromptSamples], model: str, sampling: Sampling, options: Generation
) -> None:
    """One document, written a prompt at a time, and closed even if the run is interrupted."""
    head = {"model": model, **options.model_dump(mode="json"), "sampling": sampling.model_dump()}
    print(json.dumps(head).removesuffix("}") + ', "results": [')
    line = ""  # held back until it is known whether a comma follows
    try:
        for prompt, completions in results:
            if line:
                print(line + ",", flush=True)
            line = json.dumps({"prompt": prompt, "completions": [*map(asdict, completions)]})
    finally:
        print(line + "\n]}")


def _body(completion: "Completion") -> Iterator[Styled]:
    """The sample, with each token that XTC led to in brackets."""
    text, shown = completion.text, 0
    for step in completion.interventions:
        yield text[shown : step.start], ""
        yield f"⟦{text[step.start : step.end]}⟧", "bold magenta"
        shown = step.end
    yield text[shown:] + "\n", ""


def _explain(completion: "Completion") -> None:
    if not completion.interventions:
        return
    table = Table("token", "chosen", "excluded by XTC", box=None, header_style="dim")
    for step in completion.interventions:
        excluded = ", ".join(f"{token!r} {share:.0%}" for token, share in step.excluded)
        table.add_row(str(step.step + 1), Text(repr(step.chosen), "magenta"), Text(excluded))
    with stdout.capture() as rendered:
        stdout.print("", table)
    print(rendered.get(), end="", flush=True)
