"""One sample at a time, shown as it is made: alone, or in a conversation."""

import contextlib

from unprior.cli.common import note
from unprior.cli.generate.printing import limit_met, print_sample, write, write_reasoning
from unprior.engine import Completion, Conversation, Guide, Model, Scheduler, decode
from unprior.engine.settings import Generation
from unprior.errors import UsageError
from unprior.sampling.settings import Sampling


def print_reply(
    model: Model,
    prompt: str | Conversation,
    sampling: Sampling,
    options: Generation,
    guide: Guide | None,
    scheduler: Scheduler | None = None,
) -> Completion:
    live = not options.explain
    updates = decode(
        model, [prompt], sampling, options, streamed=live, guide=guide, scheduler=scheduler
    )
    thinking = False
    for update in updates:
        if live and update.reasoning:
            write_reasoning(update.reasoning)
            thinking = True
        if thinking and (update.text or update.completion):
            write_reasoning("\n\n")
            thinking = False
        if live:
            write((update.text, ""))
    completion = update.completion
    assert completion is not None
    if live:
        write(("\n", ""))
    else:
        print_sample(completion)
    if limit := limit_met(completion, options):
        note(f"Ended at {limit}")
    return completion


def converse(model: Model, sampling: Sampling, options: Generation, guide: Guide | None) -> None:
    if not model.has_chat_template:
        raise UsageError(f"{model.name} has no chat template for a conversation: give a prompt")
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (gives `input` line editing and history)

    scheduler = Scheduler(model)  # one for all turns, so that earlier ones are not computed again
    messages: list[dict[str, str]] = []
    note(f"Ctrl-C stops a reply, /new starts afresh, Ctrl-D leaves. Seed {options.seed}.")
    while (line := _next_line()) is not None:
        if line == "/new":
            messages = []
        elif line:
            asked = [*messages, {"role": "user", "content": line}]
            try:
                reply = print_reply(model, asked, sampling, options, guide, scheduler)
            except KeyboardInterrupt:
                scheduler = Scheduler(model)  # the old one may have stopped halfway through a step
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
