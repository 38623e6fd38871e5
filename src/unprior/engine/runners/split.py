"""A runner made of a fast one and a plain one, for models that only some contexts suit."""

from collections.abc import Callable, Iterator, Sequence

from unprior.engine.hooks.user_hooks import PositionalHookError
from unprior.engine.runners.base import Context, Readout, Runner


class SplitRunner:
    """Each context lives on one of the two. One that has to move is computed afresh."""

    def __init__(self, fast: Runner, plain: Runner, needs_plain: Callable[[Context], bool]) -> None:
        self._fast, self._plain, self._needs_plain = fast, plain, needs_plain
        self._home: dict[Context, Runner] = {}

    @property
    def held(self) -> int:
        return self._fast.held + self._plain.held

    def cost(self, context: Context, last: bool = False) -> int:
        return self._runner_for(context).cost(context, last)

    def open(self, context: Context) -> None:
        self._home[context] = self._runner_for(context)
        self._home[context].open(context)

    def close(self, context: Context) -> None:
        self._home.pop(context).close(context)

    def cached(self, context: Context) -> int:
        return self._home[context].cached(context)

    def prepare(self, context: Context, most_tokens: int) -> int | None:
        try:
            return self._home[context].prepare(context, most_tokens)
        except PositionalHookError:
            return 0

    def welcomes(self, spare_share: float) -> bool:
        return self._fast.welcomes(spare_share)

    def run(self, contexts: Sequence[Context], *, last: bool = False) -> Iterator[Readout]:
        try:
            yield from self._run(contexts, last)
        except PositionalHookError:  # every read is given again, and a later readout counts
            yield from self._run(contexts, last)

    def _run(self, contexts: Sequence[Context], last: bool) -> Iterator[Readout]:
        for context in contexts:
            if self._home[context] is not self._runner_for(context):
                self.close(context)
                self.open(context)
        homes = [self._home[context] for context in contexts for _ in range(context.reads)]
        for runner in (self._fast, self._plain):
            numbers = [read for read, home in enumerate(homes) if home is runner]
            if numbers:
                for readout in runner.run(
                    [c for c in contexts if self._home[c] is runner], last=last
                ):
                    yield readout._replace(reads=[numbers[read] for read in readout.reads])

    def _runner_for(self, context: Context) -> Runner:
        return self._plain if self._needs_plain(context) else self._fast
