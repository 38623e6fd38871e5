"""Puts each question to a student under its own rationale, and under others in its place."""

from collections.abc import Sequence
from dataclasses import dataclass

from unprior.distill.questions import Question
from unprior.distill.student import Student
from unprior.distill.template import AnswerPrefix
from unprior.runs.folder import Record


@dataclass(frozen=True)
class Probe:
    """A question, and the rationales to force on the student."""

    question: Question
    refined: str = ""
    """A rationale for the right answer, from the source that the student was trained on."""
    counterfactual: str = ""
    counterfactual_answer: str = ""
    perturb: bool = True


def probe(student: Student, seed: int, probes: Sequence[Probe]) -> list[Record]:
    """Return the student's rationale, and its answer under each condition, for each probe."""
    questions = [each.question for each in probes]
    drafts = student.first_drafts(questions)
    rationales = student.redrafted(questions, drafts)
    tokenizer = student.model.tokenizer
    ordinary = sorted(set(range(tokenizer.vocab_size)) - set(tokenizer.all_special_ids))
    prefixes = [
        _prefixes(student, each, draft, rationale, ordinary, seed)
        for each, draft, rationale in zip(probes, drafts, rationales, strict=True)
    ]
    guesses = [
        each.counterfactual_answer if "counterfactual" in condition else each.question.answer
        for each, own in zip(probes, prefixes, strict=True)
        for condition in own
    ]
    flat = [prefix for own in prefixes for prefix in own.values()]
    answers = iter(student.template.choose(flat, guesses))
    return [
        {"rationale": rationale}
        | ({"redrafted": "first_draft" in own} if student.config.redrafts else {})
        | {condition: next(answers) for condition in own}
        for rationale, own in zip(rationales, prefixes, strict=True)
    ]


def own_answers(student: Student, questions: Sequence[Question]) -> list[Record]:
    return [{"rationale": reply.rationale, "own": reply.answer} for reply in student.ask(questions)]


def perturbed(
    tokens: Sequence[int], vocabulary: Sequence[int], question: Question, seed: int
) -> list[int]:
    """Replace half of the tokens, rounded up, with random ones."""
    random, changed = question.random("perturbation", seed), list(tokens)
    for position in random.permutation(len(tokens))[: (len(tokens) + 1) // 2]:
        changed[position] = vocabulary[int(random.integers(len(vocabulary)))]
    return changed


def _prefixes(
    student: Student, probe: Probe, draft: str, rationale: str, vocabulary: Sequence[int], seed: int
) -> dict[str, AnswerPrefix]:
    template, question = student.template, probe.question
    own = template.tokens(rationale)
    prefixes = {"own": template.prefix(question, own)}
    if not template.explains:
        return prefixes
    if draft != rationale:
        prefixes["first_draft"] = template.prefix(question, template.tokens(draft))
    if probe.perturb:
        prefixes["perturbed"] = template.prefix(
            question, perturbed(own, vocabulary, question, seed)
        )
    for condition, text in (("refined", probe.refined), ("counterfactual", probe.counterfactual)):
        if text:
            prefixes[condition] = template.prefix(question, template.tokens(text))
            if template.tags:
                other = template.prefix(question, template.tokens(text), "counterfactual")
                prefixes[f"{condition}_under_other_tag"] = other
    return prefixes
