"""The entry point: finds the command, and turns a user's mistake into one line."""

import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter, UnknownOptionError, UnusedCliTokensError
from pydantic import ValidationError

from unprior.cli import (
    audit,
    distill,
    diversity,
    generate,
    patch,
    serve,
    stroop,
)
from unprior.cli.common import inert
from unprior.cli.process import run_as_process
from unprior.errors import UsageError
from unprior.options import describe
from unprior.runs.storage import is_full, write_error

app = App(
    name="unprior",
    help="Measure where a language model falls back on its defaults, and push it off them.",
    default_parameter=Parameter(
        negative_iterable=(),
        json_list=False,  # `--stop [` is a bracket
        short_alias=lambda field, _: "-n" if field.name == "n" else None,
    ),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
app.command(generate.generate)
app.command(stroop.app)
app.command(patch.patch)
app.command(audit.audit)
app.command(serve.serve)
app.command(distill.app)
app.command(diversity.app)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    With no arguments this is the `unprior` program: it reads `sys.argv`, and ends the process.
    """
    if arguments is None:
        run_as_process(lambda: main(sys.argv[1:]))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (UsageError, CycloptsError, ValidationError) as error:
        _say(_one_line(error))
        return 2
    except KeyboardInterrupt as interrupt:
        if notes := getattr(interrupt, "__notes__", None):
            _say(notes[-1])
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 141
    except OSError as error:
        if not is_full(error):
            raise
        _say(str(write_error(error.filename or "the output", error)))
        return 2
    finally:
        _drop_stuck_output()
    return 0


def _say(line: str) -> None:
    print(f"unprior: {inert(line)}", file=sys.stderr)


def _drop_stuck_output() -> None:
    """Discard output that cannot be written, or Python tries again at exit and reports that."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _one_line(error: BaseException) -> str:
    if isinstance(error, UnusedCliTokensError):
        return f"unexpected {error.unused_tokens}: put text of several words in quotation marks"
    if isinstance(error, UnknownOptionError) and " " in error.token.value + (
        error.token.keyword or ""
    ):
        return "text that starts with a hyphen reads as an option: put it last, after --"
    if isinstance(error, UsageError):
        error.keywords = frozenset()  # here the options are flags
    cause = error if isinstance(error, ValidationError) else error.__cause__
    message = describe(cause) if isinstance(cause, ValidationError) else str(error)
    return " ".join(message.splitlines())
