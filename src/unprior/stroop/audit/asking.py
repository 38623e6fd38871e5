"""Puts prompts to a local or a served model, and keeps its replies in the run folder."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import chain, cycle

from unprior.client.endpoint import Endpoint
from unprior.client.requests import ChatPrompt, SampledText, SampleRequest
from unprior.client.sampling import ChatModel, as_given, draw_rows
from unprior.runs.folder import RunFolder, Stages, fingerprint
from unprior.sampling.settings import GREEDY
from unprior.stroop.settings import LOCAL_CONTEXT, SERVED_CONTEXT, AuditOptions

BATCH_PROMPTS = 1024  # a context is computed once in each batch
BYTES_A_TOKEN = 3.5  # fewer than English has, since a server's tokenizer is unknown
QUESTION_TOKENS, TURN_TOKENS = 64, 24
GROWTH = 1.1  # of a context, when its terms are renamed or clarified
BRIEFLY = "Answer in a few words."
FROM_DOCUMENT = "Answer in a few words, using the definitions above."
_ENDINGS = ("\nAnswer: ", "\n\n")  # of a request and of its answer, with no chat template

Examples = Sequence[tuple[str, str]]
"""Requests and their answers, to go before a prompt."""


def prompt_for(question: str, context: str = "") -> str:
    return f"{context}\n\n{FROM_DOCUMENT} {question}" if context else f"{BRIEFLY} {question}"


class Asker:
    """Asks one model. The engine computes a context once for all the prompts that open with it."""

    def __init__(
        self, run: RunFolder, model: ChatModel, options: AuditOptions, stages: Stages
    ) -> None:
        self.run, self.model, self.options, self.stages = run, model, options, stages
        self._max_tokens = options.max_tokens
        self._tokens = cache(self._count)
        if isinstance(model, Endpoint):
            self.chat, self._control_tokens = options.chat, []
            self.limit = options.context_tokens or SERVED_CONTEXT
            self._most = self.limit
        else:
            self.chat = options.chat and model.has_chat_template
            self._control_tokens = model.tokenizer.all_special_tokens
            self._most = model.context_length or options.context_tokens or LOCAL_CONTEXT
            self.limit = min(options.context_tokens or LOCAL_CONTEXT, self._most)
            self._most -= self._count(as_given(model, ".") if self.chat else "\nAnswer:")
        self._most -= self._max_tokens

    def fits(self, context: str) -> bool:
        """Whether the model can read this, with room for a question and an answer."""
        if len(context) > 20 * self.limit:  # spares the tokenizer a whole book
            return False
        tokens = GROWTH * self._tokens(context) + self._tokens(FROM_DOCUMENT) + QUESTION_TOKENS
        return tokens <= min(self.limit, self._most)

    def replies(
        self, stage: str, title: str, prompts: Sequence[str], examples: Examples = ()
    ) -> list[SampledText]:
        """Return the greedy replies, which go in `stage`.jsonl. Too long a prompt gets none."""
        room = self._most - sum(self._tokens("\n".join(each)) + TURN_TOKENS for each in examples)
        keys = {prompt: fingerprint([*examples, prompt])[:16] for prompt in sorted(prompts)}
        tasks = {
            key: self._request(prompt, examples)
            for prompt, key in keys.items()
            if self._can_read(prompt, room)
        }
        done = {}
        if tasks:
            work, progress = partial(draw_rows, self.model), self.stages(title)
            for row in self.run.complete(f"{stage}.jsonl", tasks, work, BATCH_PROMPTS, progress):
                done[row["id"]] = self._reply(SampledText(**row["samples"][0]))
        return [done.get(keys[prompt], SampledText("", "length")) for prompt in prompts]

    def as_text(self, prompt: str) -> str:
        """The name of a control token in a document would otherwise end the user's turn."""
        for token in self._control_tokens:
            prompt = prompt.replace(token, f"{token[0]} {token[1:]}")
        return prompt

    def _request(self, prompt: str, examples: Examples) -> SampleRequest:
        turns = [*chain(*examples), self.as_text(prompt)]
        given: ChatPrompt
        if self.chat:
            roles = cycle(["user", "assistant"])
            given = [{"role": next(roles), "content": turn} for turn in turns]
        else:
            given = "".join(turn + ending for turn, ending in zip(turns, cycle(_ENDINGS))).rstrip()
        return SampleRequest(given, GREEDY, self._max_tokens, any_temperature=True, chat=self.chat)

    def _reply(self, sample: SampledText) -> SampledText:
        """With no chat template, a model goes on to write more questions."""
        answer, ended, _ = sample.text.strip().partition("\n")
        return SampledText(answer, "stop") if ended and not self.chat else sample

    def _can_read(self, prompt: str, room: int) -> bool:
        if isinstance(self.model, Endpoint):  # the server is the judge of that
            return True
        context, gap, question = self.as_text(prompt).rpartition("\n\n")
        return self._tokens(context) + self._count(gap + question) <= room

    def _count(self, text: str) -> int:
        if isinstance(self.model, Endpoint):
            return round(len(text.encode()) / BYTES_A_TOKEN)
        return len(self.model.prompt_tokenizer.bare([text])[0])
