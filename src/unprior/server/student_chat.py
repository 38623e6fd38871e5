"""Chat with a distilled student: a question comes in, and its rationale and answer go out."""

import re
from collections import deque
from dataclasses import dataclass

from starlette.responses import Response

from unprior.distill.questions import Question, one_line
from unprior.distill.reading.choices import choices_in_cell
from unprior.distill.student import Prediction, Student
from unprior.distill.template import MARKER
from unprior.inputs.tables.row import Row
from unprior.server.compat import normalize
from unprior.server.engine_loop import Delta, EngineLoop, RequestGroup
from unprior.server.errors import ApiError, JsonObject, as_api_error, as_field_error, unsupported
from unprior.server.messages import parse_messages
from unprior.server.protocol import ServerFields, server_fields
from unprior.server.responses import json_response
from unprior.server.serialize import LAST_EVENT, ChatSerializer, event, response_head, token_usage

BATCH = 32  # questions; the first in a batch waits for the last
NOT_FOR_STUDENTS = ("tools", "json_schema", "logprobs", "glossary", "ban", "logit_bias")
_CHOICES_LINE = re.compile(r"^Choices: ", re.MULTILINE)


@dataclass
class StudentRequest:
    """One question, and then the student's reply to it."""

    question: Question
    rationale: str | None
    """The caller's, which takes the place of the student's own."""
    extras: ServerFields
    prediction: Prediction | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0


class StudentChat:
    """Answers the questions that are waiting as one batch, on the engine loop's thread."""

    def __init__(self, student: Student, engine: EngineLoop) -> None:
        self._student, self._engine = student, engine
        self._waiting: deque[tuple[StudentRequest, RequestGroup]] = deque()

    def parse(self, body: JsonObject) -> StudentRequest:
        """The question is the user's last message. An assistant's message after it corrects it."""
        fields = normalize(body, chat=True)
        for name in filter(fields.get, NOT_FOR_STUDENTS):
            raise unsupported(f"{name} in a chat with a student", name)
        if fields.get("n", 1) != 1:
            raise ApiError("n should be 1, since a student gives one answer", "n")
        messages, rationale = [*parse_messages(fields.get("messages"))], fields.get("rationale")
        if messages[-1]["role"] == "assistant":
            written = messages.pop()["content"].partition(MARKER)[0].strip() or None
            rationale = written if rationale is None else rationale
        if not isinstance(rationale, str | None):
            raise ApiError("rationale should be a string", "rationale")
        asked = messages[-1]["content"] if messages and messages[-1]["role"] == "user" else ""
        # A text to be sorted may come from anyone, and must not replace the student's labels.
        has_own = self._student.config.choices or fields.get("choices")
        text, *listed = [asked] if has_own else _CHOICES_LINE.split(asked, maxsplit=1)
        if not text.strip():
            raise ApiError("messages should end with the user's question", "messages")
        with as_field_error("choices"):
            row = Row("the request", {"choices": fields.get("choices") or "".join(listed)})
            choices = (
                tuple(choices_in_cell(row, "choices").values()) or self._student.config.choices
            )
            question = Question(one_line(text), choices)
        if not (choices or self._student.config.free_form):
            raise ApiError(
                "give the question's choices, in the field choices or on a last line such as "
                "Choices: red|green|blue",
                "choices",
            )
        return StudentRequest(question, rationale, server_fields(fields))

    async def respond(self, asked: StudentRequest, group: RequestGroup, model: str) -> Response:
        """Wait for the reply. It comes whole, so a mistake has its status also in a stream."""
        self._waiting.append((asked, group))
        self._engine.call(self._answer_waiting)
        if isinstance(output := await group.get(), ApiError):
            return output.response()
        return _response(asked, model)

    def _answer_waiting(self) -> None:
        if batch := [self._waiting.popleft() for _ in range(min(BATCH, len(self._waiting)))]:
            self._answer(batch)

    def _answer(self, batch: list[tuple[StudentRequest, RequestGroup]]) -> None:
        output: Delta | ApiError = Delta(0, "", 0, "stop")
        try:
            self._predict([asked for asked, _ in batch])
        except Exception as error:
            if len(batch) > 1:  # nothing says whose fault it was, so each tries alone
                for each in batch:
                    self._answer([each])
                return
            output = as_api_error(error)
        self._engine.hand_over([(group, output) for _, group in batch])

    def _predict(self, batch: list[StudentRequest]) -> None:
        template = self._student.template
        questions, rationales = (
            [each.question for each in batch],
            [each.rationale for each in batch],
        )
        for asked, prediction in zip(batch, self._student.ask(questions, rationales), strict=True):
            asked.prediction = prediction
            asked.prompt_tokens = len(template.prefix(asked.question, []).source)
            asked.completion_tokens = len(template.tokens("".join(_parts(prediction))))


def _parts(prediction: Prediction) -> tuple[str, str]:
    """The reply's text: the rationale, and the sentence with the answer."""
    return prediction.rationale, f"{' ' * bool(prediction.rationale)}{MARKER} {prediction.answer}"


def _response(asked: StudentRequest, model: str) -> Response:
    assert asked.prediction is not None
    reasons, conclusion = _parts(asked.prediction)
    fields = {
        name: getattr(asked.prediction, name) for name in ("rationale", "answer", "probabilities")
    }
    kind = ChatSerializer.chunk_kind if asked.extras.stream else ChatSerializer.whole_kind
    head = response_head(ChatSerializer.prefix, kind, model)
    usage = token_usage(asked.prompt_tokens, asked.completion_tokens)
    choice = {"index": 0, "logprobs": None, "finish_reason": "stop"}
    if not asked.extras.stream:
        message = {"role": "assistant", "content": reasons + conclusion} | fields
        body = {"choices": [choice | {"message": message}], "usage": usage}
        return json_response(head | body)
    first = choice | {"delta": {"role": "assistant", "content": reasons}, "finish_reason": None}
    last = choice | {"delta": {"content": conclusion} | fields}
    chunks: list[JsonObject] = [{"choices": [first]}, {"choices": [last]}]
    chunks += [{"choices": [], "usage": usage}] * asked.extras.include_usage
    events = (event(head | chunk) for chunk in chunks)
    return Response("".join(events) + LAST_EVENT, media_type="text/event-stream")
