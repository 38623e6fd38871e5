"""Shows samples as they are made: to people, to programs, and in a conversation."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict

from rich.table import Table
from rich.text import Text

from unprior.cli.common import Bar, inert, note, progress, stdout
from unprior.engine.decoder import Decoder
from unprior.engine.generation import Guide, Update, decode, in_order
from unprior.engine.model import Model
from unprior.engine.request import Completion
from unprior.engine.settings import Generation
from unprior.engine.text import Conversation
from unprior.errors import UsageError
from unprior.sampling.settings import Sampling

Styled = tuple[str, str]  # text, and a rich style
Results = Iterable[tuple[str, list[Completion]]]


def print_samples(
    model: Model,
    prompts: list[str],
    sampling: Sampling,
    options: Generation,
    guide: Guide | None,
    as_json: bool,
) -> None:
    """`options` has a seed."""
    if as_json:
        results = _results(model, prompts, sampling, options, guide)
        print_json(results, model.name, sampling, options)
    elif len(prompts) == options.n == 1:
        _reply(Decoder(model), prompts[0], sampling, options, guide)
        note(f"Repeat with --seed {options.seed}")
    else:
        print_text(_results(model, prompts, sampling, options, guide), len(prompts), options)


def print_text(results: Results, prompts: int, options: Generation) -> None:
    cuts: Counter[str] = Counter()
    for prompt, completions in results:
        if prompts > 1:
            _write((f"> {prompt}\n\n", "bold"))
        for number, completion in enumerate(completions, 1):
            _write((f"[{number}] " if options.n > 1 else "", "cyan"), *_body(completion))
            _explain(completion)
            _write(("\n" if prompts * options.n > 1 else "", ""))
            cuts[_limit_met(completion, options)] += 1
    for limit, count in cuts.items():
        if limit:
            note(f"{count} of {cuts.total()} samples ended at {limit}")
    note(f"Repeat with --seed {options.seed}")


def print_json(results: Results, model: str, sampling: Sampling, options: Generation) -> None:
    """One document, written a prompt at a time, and closed even if the run is interrupted."""
    head = {"model": model, **options.model_dump(), "sampling": sampling.model_dump()}
    print(json.dumps(head).removesuffix("}") + ', "results": [')
    line = ""  # held back until it is known whether a comma follows
    try:
        for prompt, completions in results:
            if line:
                print(line + ",", flush=True)
            line = json.dumps({"prompt": prompt, "completions": [*map(asdict, completions)]})
    finally:
        print(line + "\n]}")


def converse(
    model: Model, sampling: Sampling, options: Generation, *, guide: Guide | None = None
) -> None:
    if not model.has_chat_template:
        raise UsageError(f"{model.name} has no chat template for a conversation: give a prompt")
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (gives `input` line editing and history)

    options = options.seeded()
    decoder = Decoder(model)  # one for all turns, so that earlier ones are not computed again
    messages: list[dict[str, str]] = []
    note(f"Ctrl-C stops a reply, /new starts afresh, Ctrl-D leaves. Seed {options.seed}.")
    while (line := _next_line()) is not None:
        if line == "/new":
            messages = []
        elif line:
            asked = [*messages, {"role": "user", "content": line}]
            try:
                reply = _reply(decoder, asked, sampling, options, guide)
            except KeyboardInterrupt:
                decoder = Decoder(model)  # the old one may have stopped halfway through a step
                note("\nStopped. That turn is left out of the conversation.")
            except UsageError as error:
                note(f"{error}. /new starts afresh.")
            else:
                messages = [*asked, {"role": "assistant", "content": reply.text}]


def _next_line() -> str | None:
    try:
        return input("\n> ").strip()
    except EOFError:
        print()
        return None
    except KeyboardInterrupt:
        return ""


def _results(
    model: Model, prompts: list[str], sampling: Sampling, options: Generation, guide: Guide | None
) -> Iterator[tuple[str, list[Completion]]]:
    # Checks every prompt, before anything is printed.
    updates = decode(Decoder(model), prompts, sampling, options, streamed=False, guide=guide)

    def counted(bar: Bar) -> Iterator[Update]:
        done = 0
        bar(done, len(prompts) * options.n)
        for update in updates:
            done += update.completion is not None
            bar(done, len(prompts) * options.n)
            yield update

    def reported() -> Iterator[tuple[str, list[Completion]]]:
        with progress("Generating") as bar:
            for result in zip(prompts, in_order(counted(bar), options.n), strict=True):
                with bar.hidden():
                    yield result

    return reported()


def _reply(
    decoder: Decoder,
    prompt: str | Conversation,
    sampling: Sampling,
    options: Generation,
    guide: Guide | None,
) -> Completion:
    live = not options.explain
    for update in decode(decoder, [prompt], sampling, options, streamed=live, guide=guide):
        if live:
            _write((update.text, ""))
    completion = update.completion
    assert completion is not None
    _write(*([("\n", "")] if live else _body(completion)))
    _explain(completion)
    if limit := _limit_met(completion, options):
        note(f"Ended at {limit}")
    return completion


def _body(completion: Completion) -> Iterator[Styled]:
    """The sample, with each token that XTC led to in brackets."""
    text, shown = completion.text, 0
    for step in completion.interventions:
        yield text[shown : step.start], ""
        yield f"⟦{text[step.start : step.end]}⟧", "bold magenta"
        shown = step.end
    yield text[shown:] + "\n", ""


def _explain(completion: Completion) -> None:
    if not completion.interventions:
        return
    table = Table("token", "chosen", "excluded by XTC", box=None, header_style="dim")
    for step in completion.interventions:
        excluded = ", ".join(f"{token!r} {share:.0%}" for token, share in step.excluded)
        table.add_row(str(step.step + 1), Text(repr(step.chosen), "magenta"), Text(excluded))
    with stdout.capture() as rendered:
        stdout.print("", table)
    print(rendered.get(), end="", flush=True)


def _write(*parts: Styled) -> None:
    """A pipe gets the text exactly."""
    if stdout.is_terminal:
        styled = Text.assemble(*((inert(text), style) for text, style in parts))
        stdout.print(styled, end="", soft_wrap=True)
    else:
        print("".join(text for text, _ in parts), end="", flush=True)


def _limit_met(completion: Completion, options: Generation) -> str:
    if completion.finish_reason != "length":
        return ""
    if len(completion.token_ids) < options.max_tokens:
        return "the end of the model's context"
    return f"--max-tokens {options.max_tokens}"
