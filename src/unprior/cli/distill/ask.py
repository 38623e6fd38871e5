"""`unprior distill ask`: a student's rationale and answer for new questions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from unprior.cli.common import Hardware, inert, quiet_models, stdout
from unprior.cli.distill.stages import READING
from unprior.cli.process import uncollected
from unprior.distill.settings import Reading
from unprior.errors import UsageError

if TYPE_CHECKING:
    from unprior.distill.questions import Question


def ask(
    student: Path,
    question: str | None = None,
    /,
    *,
    choices: Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    rationale: str | None = None,
    questions: str | None = None,
    given_rationales: Annotated[bool, Parameter(negative=())] = False,
    json: Annotated[bool, Parameter(negative=())] = False,
    reading: Annotated[Reading, READING] = Reading(),
    hardware: Hardware = Hardware(),
) -> None:
    """Get a student's rationale and answer, or the answer that follows from yours.

    Parameters
    ----------
    student
        A student, or the folder that `distill train` or `distill run` wrote.
    question
        The question's text. For many, use --questions.
    choices
        The possible answers, as in --choices red green blue. By default, those it was trained with.
    rationale
        A corrected rationale, which takes the place of the student's own.
    given_rationales
        Use the table's column `rationale`, where it is filled, in place of the student's own.
    questions
        A table of questions, or a hub id.
    json
        Print the replies as JSON, with each choice's probability.
    """
    from unprior.distill.student_folder import find_student, reading_for
    from unprior.runs.storage import to_json

    _, config = find_student(student)
    if (question is None) == (questions is None):
        raise UsageError("give either a question or --questions FILE")
    if questions and rationale is not None:
        raise UsageError("--rationale corrects one question: for a table, use --given-rationales")
    offered = tuple(choices[0].split("|")) if len(choices) == 1 else choices or config.choices
    asked = _asked(
        question, questions, tuple(map(str.strip, offered)), reading_for(config, reading)
    )
    with uncollected(freeze=True):
        quiet_models()

        from unprior.distill.student import load_student

        loaded = load_student(student, device=hardware.device, dtype=hardware.dtype)
    forced = [(given_rationales and each.rationale) or rationale for each in asked]
    replies = loaded.ask(asked, forced)
    if json:
        print(to_json(replies))
        return
    for number, reply in enumerate(replies):
        if questions:
            stdout.print("\n" * bool(number) + inert(reply.question), style="dim", soft_wrap=True)
        if config.explains:
            stdout.print(f"Rationale: {inert(reply.rationale) or '(none)'}", soft_wrap=True)
        belief = reply.probabilities[reply.answer]
        stdout.print(f"Answer: {inert(reply.answer)} ({belief:.0%})", style="bold", soft_wrap=True)


def _asked(
    question: str | None, table: str | None, choices: tuple[str, ...], reading: Reading
) -> list["Question"]:
    from unprior.distill.questions import Question, one_line
    from unprior.distill.reading import read_unanswered

    if table:
        return read_unanswered(table, choices, reading)
    if not (question and question.strip()):
        raise UsageError("the question is empty: give some text")
    if not choices and reading.answers != "free-form":
        raise UsageError("give the question's choices, as in --choices red green blue")
    return [Question(one_line(question), choices)]
