"""What every command shares: the consoles, the model options and the progress bar."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.console import Console

from unprior.cli.process import uncollected
from unprior.distributed.settings import Scaling
from unprior.engine.settings import DEFAULT_MODEL, Dtype
from unprior.options import ENCODING_HELP, Options

if TYPE_CHECKING:
    from unprior.engine import Model

stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

OutFlag = Annotated[
    Path | None,
    Parameter(help="The run folder; repeat the command to resume. By default, one under ./runs."),
]
Json = Annotated[bool, Parameter(negative=(), help="Print the summary as JSON.")]
EncodingFlag = Annotated[str | None, Parameter(help=ENCODING_HELP)]
Ray = Annotated[Scaling, Parameter(name="*", group="Ray")]


@Parameter(name="*", group="Model")
class Hardware(Options):
    device: str | None = None
    """Such as cpu, cuda:1, mps, or all for every GPU. By default, the fastest one present."""
    dtype: Dtype | None = None
    """By default, float32 on a CPU and the checkpoint's elsewhere. int8 is for CPUs."""


class ModelOptions(Hardware):
    model: Annotated[str, Parameter(alias="-m")] = DEFAULT_MODEL
    """A Hugging Face id, a folder or a GGUF file."""

    def load(self, memory: int | None = None, *, pack: bool = False) -> "Model":
        with stderr.status("Starting"):
            load = _loading_function()
        with uncollected():
            return load(self.model, device=self.device, dtype=self.dtype, memory=memory, pack=pack)

    @contextmanager
    def loader(self, scaling: Scaling, *, pack: bool = False) -> Iterator[Callable[[], "Model"]]:
        """Give a function that loads the model, here or on Ray. Workers last for the block."""
        with ExitStack() as stack:

            def load() -> "Model":
                if scaling.ray is None:
                    return self.load(pack=pack)
                from unprior.distributed.on_ray import on_ray

                where = scaling.model_dump(exclude={"ray"}) | self.model_dump(exclude={"model"})
                with stderr.status("Starting workers"):
                    return stack.enter_context(on_ray(self.model, scaling.ray, **where))

            yield load


@cache
def _loading_function() -> Callable[..., "Model"]:
    with uncollected(freeze=True):
        quiet_models()

        from unprior.engine import load
    return load


def quiet_models() -> None:
    """Keep transformers' advice off the screen, and its progress bars out of logs."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    if not stderr.is_terminal:
        logging.disable_progress_bar()


class Bar:
    """A progress bar on standard error, if that is a terminal. Call it with `(done, total)`."""

    def __init__(self, description: str) -> None:
        from rich.progress import MofNCompleteColumn, Progress, TextColumn

        self.display = Progress(
            TextColumn("{task.description}", markup=False),
            *Progress.get_default_columns()[1:],
            MofNCompleteColumn(),
            console=stderr,
            transient=True,
            redirect_stdout=False,
            disable=not stderr.is_terminal,
        )
        self._task = self.display.add_task(description, total=None)

    def __call__(self, done: int, total: int) -> None:
        self.display.update(self._task, completed=done, total=total)

    def stage(self, description: str) -> "Bar":
        """Start again, for the next part of the work."""
        self.display.remove_task(self._task)
        self._task = self.display.add_task(inert(description), total=None)
        if not stderr.is_terminal:
            note(description)
        return self


@contextmanager
def progress(description: str) -> Iterator[Bar]:
    bar = Bar(description)
    with bar.display:
        yield bar


def note(message: str) -> None:
    stderr.print(inert(message), style="dim", soft_wrap=True)


def inert(text: str) -> str:
    """Replace control characters, so that a terminal shows the text and does not obey it."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)
