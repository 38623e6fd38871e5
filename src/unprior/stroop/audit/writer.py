"""Questions that a model writes. One counts only if it checks out against its clause."""

import re
from collections.abc import Sequence

from unprior.client.sampling import ChatModel
from unprior.stroop.audit.asking import Asker, prompt_for
from unprior.stroop.audit.excerpts import clauses
from unprior.stroop.audit.grading import grade
from unprior.stroop.audit.questions import TermQuestion
from unprior.stroop.audit.words import new_words, numbers_in
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.glossary.mentions import TermIndex

ANSWER_WORDS = 3
QUESTIONS = 2
WRITING_TOKENS = 64
REQUEST = (
    "Write two short questions about this term. Each names the term, and has an answer of one to "
    "three words from the definition.\n"
)
EXAMPLES = (
    (
        REQUEST + '"Pilot" means the officer who steers ships through the estuary.',
        "Q: What does a Pilot steer? A: ships\nQ: Where does a Pilot work? A: the estuary",
    ),
    (
        '"Quiet Period" means the time from dusk until the gates open.',
        "Q: When does the Quiet Period start? A: at dusk\n"
        "Q: What opens when the Quiet Period ends? A: the gates",
    ),
)
_WRITTEN = re.compile(r"Q(?:uestion)?\d?:\W*([^\n?]+\?)\W*A(?:nswer)?\d?:[ *]*([^\n]+)")


def writer_for(audited: Asker, model: "ChatModel | None" = None) -> Asker:
    """Return an asker for `model`, or else for the audited one, with room to write."""
    changes = {"max_tokens": max(WRITING_TOKENS, audited.options.max_tokens)}
    options = audited.options.model_copy(update=changes | ({"chat": True} if model else {}))
    return Asker(audited.run, model or audited.model, options, audited.stages)


def written_questions(writer: Asker, entries: Sequence[Entry]) -> list[TermQuestion]:
    """Return up to two questions for each entry.

    The answer to each stands in the definition, and the writer gives it from that clause alone.
    """
    prompts = [clauses([entry]) for entry in entries]
    replies = writer.replies("written", "Writing questions", prompts, EXAMPLES)
    drafts = {
        question: prompt_for(question.text, clause)
        for entry, clause, reply in zip(entries, prompts, replies, strict=True)
        for text, answer in _WRITTEN.findall(reply.text)[:QUESTIONS]
        if (question := _question(entry, text, answer.strip(' ."*')))
    }
    checks = zip(
        drafts, writer.replies("checked", "Checking them", [*drafts.values()]), strict=True
    )
    return [question for question, reply in checks if grade(question, reply) == "right"]


def _question(entry: Entry, text: str, answer: str) -> TermQuestion | None:
    words, numbers = new_words(answer, text), set(numbers_in(answer))
    is_fixed = (
        numbers <= set(numbers_in(entry.definition)) - set(numbers_in(text))
        and not new_words(answer, f"{entry.definition} {text}")
        and (numbers or words)
    )
    if not (is_fixed and len(words) <= ANSWER_WORDS and any(TermIndex([entry.name]).find(text))):
        return None
    # Any one of the words will do, since a right reply may put the others differently.
    return TermQuestion(entry.term, text, (answer, *([] if numbers else words)), "written", "model")
