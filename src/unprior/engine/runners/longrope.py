"""The runner for LongRoPE, which encodes every position anew past a set length."""

from collections.abc import Iterator, Sequence

from unprior.engine.runners.base import Context, Readout, Runner, Watch


class LongRopeRunner:
    """Keeps contexts on either side of that length apart; one that crosses it starts afresh."""

    def __init__(self, short: Runner, long: Runner, switch: int) -> None:
        self._short, self._long, self._switch = short, long, switch
        self._home: dict[Context, Runner] = {}

    @property
    def held(self) -> int:
        return self._short.held + self._long.held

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
        return self._home[context].prepare(context, most_tokens)

    def welcomes(self, spare_share: float) -> bool:
        return self._short.welcomes(spare_share)

    def run(
        self, contexts: Sequence[Context], *, last: bool = False, watch: Watch | None = None
    ) -> Iterator[Readout]:
        for context in contexts:
            if self._home[context] is not self._runner_for(context):
                self.close(context)
                self.open(context)
        homes = [self._home[context] for context in contexts for _ in range(context.reads)]
        for runner in (self._short, self._long):
            numbers = [read for read, home in enumerate(homes) if home is runner]
            if numbers:
                for readout in runner.run(
                    [c for c in contexts if self._home[c] is runner], last=last, watch=watch
                ):
                    yield readout._replace(reads=[numbers[read] for read in readout.reads])

    def _runner_for(self, context: Context) -> Runner:
        return self._long if len(context.tokens) > self._switch else self._short
