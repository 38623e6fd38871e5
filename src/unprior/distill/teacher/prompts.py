"""The teacher's prompts: one to explain an answer, and one to read an answer from a rationale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from unprior.distill.questions import TRUE_FALSE, YES_NO, Question, folded, shared_choices
from unprior.distill.reading import DATA, read_questions
from unprior.errors import UsageError
from unprior.runs.tables import TableSource

EXPLAIN_LABEL = "Say in one short sentence why the text has its label."
EXPLAIN_ANSWER = "Give the reason for the stated answer, briefly and on one line."
READ = "Reply with nothing but the {} that the reason argues for, even if you disagree."


@dataclass(frozen=True)
class Turns:
    """A few-shot prompt, which can be given as a conversation or as plain text."""

    instruction: str
    shown: list[tuple[str, str]]
    """Each demonstration's request and reply."""
    request: str
    cue: str
    """What stands before a reply in plain text."""

    @property
    def messages(self) -> list[dict[str, str]]:
        """The instruction opens the first message, since some templates have no system role."""
        texts = [*(text for turn in self.shown for text in turn), self.request]
        texts[0] = f"{self.instruction}\n\n{texts[0]}"
        roles = ("user", "assistant")
        return [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]

    @property
    def text(self) -> str:
        shown = (f"{request}\n{self.cue} {reply}\n\n" for request, reply in self.shown)
        return f"{''.join(shown)}{self.request}\n{self.cue}"


@dataclass(frozen=True)
class FewShotPrompt:
    """Builds the prompts. What questions share comes first, so that it is computed once."""

    demonstrations: tuple[Question, ...] = ()
    """Without any, each question gets the bundled ones of its kind."""
    task: str = ""
    labelled: bool = False
    """Whether the questions are texts to label. A small teacher that sees the other labels
    mixes them into its rationale, so they are not listed."""

    def writing(self, question: Question, answer: str) -> Turns:
        """Ask why the question has this answer."""
        shown = [(self._stated(each, each.answer), each.rationale) for each in self._for(question)]
        instruction = EXPLAIN_LABEL if self.labelled else EXPLAIN_ANSWER
        return Turns(instruction, shown, self._task + self._stated(question, answer), "Why:")

    def reading(self, question: Question, rationale: str, listed: bool) -> Turns:
        """Ask which answer a rationale argues for. `listed` shows labels, for a written reply."""
        shown = [
            (self._argued(each, each.rationale, listed), self.reply(each.answer))
            for each in self._for(question)
        ]
        request = self._task + self._argued(question, rationale, listed)
        wanted = "label" if self.labelled else "answer"
        return Turns(READ.format(wanted), shown, request, f"{wanted.title()}:")

    def reply(self, answer: str) -> str:
        """Return an answer as a reader gives it. The full stop tells "new" from "new york"."""
        return f"{self._spoken(answer).removesuffix('.')}."

    @property
    def _task(self) -> str:
        return f"Task: {self.task}\n" if self.task else ""

    def _spoken(self, answer: str) -> str:
        return answer.replace("_", " ") if self.labelled else answer

    def _stated(self, question: Question, answer: str) -> str:
        if self.labelled:
            return f"Text: {question.question}\nLabel: {self._spoken(answer)}".rstrip()
        return f"{_asked(question)}\nAnswer: {answer}".rstrip()

    def _argued(self, question: Question, rationale: str, listed: bool) -> str:
        """A label should follow from the rationale alone. Any other answer needs its question."""
        if not self.labelled:
            return f"{_asked(question)}\nReason: {rationale}"
        labels = "; ".join(map(self._spoken, question.distinct_choices))
        return f"Labels: {labels}\n" * listed + f"Reason: {rationale}"

    def _for(self, question: Question) -> tuple[Question, ...]:
        if self.demonstrations:
            return self.demonstrations
        if self.labelled:
            return _bundled("label-demonstrations.csv")
        if question.is_free_form:
            return _bundled("free-form-demonstrations.csv")
        kind = polar_choices(question)
        return tuple(each for each in _bundled("demonstrations.csv") if polar_choices(each) == kind)


def are_labelled(questions: Sequence[Question]) -> bool:
    """Whether all have the same choices, other than true and false or yes and no."""
    return (
        len(questions) > 1 and bool(shared_choices(questions)) and not polar_choices(questions[0])
    )


def read_demonstrations(
    source: TableSource | None, encoding: str | None = None
) -> tuple[Question, ...]:
    if source is None:
        return ()
    questions = read_questions(source, encoding=encoding)
    for each in questions:
        if not each.rationale:
            raise UsageError(f"the demonstration {each.question!r} has no rationale; add one")
    return tuple(questions)


def shown_gists(demonstrations: Sequence[Question]) -> set[str]:
    """Return the `gist` of each question that the teacher is shown. No evaluation may ask them."""
    bundled = (each for file in DATA.glob("*demonstrations.csv") for each in _bundled(file.name))
    return {each.gist for each in demonstrations or bundled}


def _asked(question: Question) -> str:
    choices = "" if question.is_free_form else f"\nChoices: {question.lettered}"
    return f"Question: {question.question}{choices}"


def polar_choices(question: Question) -> tuple[str, ...]:
    """Return true and false, or yes and no, if those are its choices."""
    choices = set(map(folded, question.choices))
    return next((kind for kind in (TRUE_FALSE, YES_NO) if choices == set(kind)), ())


@cache
def _bundled(name: str) -> tuple[Question, ...]:
    answers = "free-form" if name.startswith("free-form") else None
    return tuple(read_questions(DATA / name, answers=answers))
