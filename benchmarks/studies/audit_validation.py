"""Whether the audit's flags predict wrong answers, and whether `--glossary` mends them.

Each term of audit_checks.yaml has a change planted in its definition, and questions that the
audit never sees. Both kinds of question follow the same excerpt, since no contract fits whole.
Repeating the command resumes the run in `out`.
"""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import cyclopts
import yaml

import unprior
from benchmarks.workloads import SHARED_DATA
from unprior.client.requests import SampledText
from unprior.engine import completions, requests_for
from unprior.engine.settings import DEFAULT_MODEL, Generation
from unprior.runs.folder import RunFolder, fingerprint
from unprior.runs.statistics import share_interval
from unprior.sampling.settings import GREEDY
from unprior.stroop.audit.asking import Asker, prompt_for
from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.examining import answers_to, questions_for
from unprior.stroop.audit.excerpts import contexts_for
from unprior.stroop.audit.findings import Asked, finding_for
from unprior.stroop.audit.grading import grade, is_yes_or_no
from unprior.stroop.audit.questions import TermQuestion
from unprior.stroop.audit.writer import writer_for
from unprior.stroop.glossary.entries import Entry, Glossary
from unprior.stroop.glossary.reading import read_glossary
from unprior.stroop.remedy import glossary_guide
from unprior.stroop.settings import AuditOptions

CHECKS = Path(__file__).with_name("audit_checks.yaml")
OPTIONS = AuditOptions()


@dataclass(frozen=True)
class Planted:
    contract: str
    entry: Entry
    kind: str
    context: str
    defined: Glossary
    """The entries of its context."""
    questions: list[TermQuestion]
    checks: list[TermQuestion]


def planted_terms(path, plans, asker):
    entries = {entry.term: entry for entry in read_glossary(path).entries}
    for term, plan in plans.items():
        if "change" in plan:
            old, new = plan["change"]
            assert old in entries[term].definition, (path, term)
            entries[term] = replace(
                entries[term], definition=entries[term].definition.replace(old, new)
            )
    terms, chosen = (
        DefinedTerms([*entries.values()]),
        [entries[term] for term in entries if term in plans],
    )
    contexts = contexts_for(chosen, terms, path.read_text("utf-8"), asker.fits)
    questions = questions_for(chosen, terms, asker, writer_for(asker))
    for entry in chosen:
        plan, context = plans[entry.term], contexts[entry]
        yield Planted(
            path.stem,
            entry,
            plan["kind"],
            context,
            Glossary(
                tuple(each for each in terms.entries if f'\n"{each.term}" ' in f"\n{context}")
            ),
            [each for each in questions if each.term == entry.term],
            [
                TermQuestion(entry.term, text, tuple(answers.split("|")), "check", "user")
                for text, answers in plan["ask"].items()
            ],
        )


def share(name, hits, trials):
    print(f"{name}: {hits} of {trials}, {share_interval(hits, trials):.0%}")


def judge_flags(asker, planted):
    """Return a row for each answer. A term is answered wrongly if most of its checks are."""
    posed = [(each, term.context) for term in planted for each in term.questions + term.checks]
    answers = answers_to(asker, "document", "", posed)
    # Of the answers with no document, a flag depends only on those to questions that went wrong.
    missed = [each for (each, _), said in zip(posed, answers, strict=True) if said.grade == "wrong"]
    missed = [each for each in missed if each.source != "user" and not is_yes_or_no(each)]
    bare = answers_to(asker, "bare", "", [(each, "") for each in missed])
    usual, answered = dict(zip(missed, bare, strict=True)), iter(answers)
    rows, outcomes = [], []
    for term in planted:
        asked = [Asked(each, next(answered)) for each in term.questions]
        asked = [replace(each, bare=usual.get(each.question, each.bare)) for each in asked]
        checked = [Asked(each, next(answered)) for each in term.checks]
        finding = finding_for(term.entry, asked)
        wrong = sum(each.document.grade == "wrong" for each in checked)
        outcomes.append((finding.flagged, 2 * wrong > len(checked)))
        about = {"contract": term.contract, "kind": term.kind, "verdict": finding.verdict}
        rows += [about | each.row() for each in asked + checked]
    both = sum(map(all, outcomes))
    print(f"\n{len(planted)} terms")
    share("  flagged terms that are answered wrongly", both, sum(each[0] for each in outcomes))
    share("  terms answered wrongly that are flagged", both, sum(each[1] for each in outcomes))
    return rows


def guided(model, batch):
    options = Generation(max_tokens=OPTIONS.max_tokens, seed=0)
    guides = (glossary_guide(model, glossary, strength=strength) for _, glossary, strength in batch)
    requests = (
        requests_for(model, prompt, GREEDY, options, guide=guide)[0]
        for (prompt, _, _), guide in zip(batch, guides, strict=True)
    )
    return (
        asdict(SampledText(each.text, each.finish_reason)) for each in completions(model, requests)
    )


def judge_glossary(asker, planted, strengths):
    """Each check is asked again with `--glossary`. Only a right answer counts as right."""
    posed = [(each, term) for term in planted for each in term.checks]
    plain = answers_to(asker, "document", "", [(each, term.context) for each, term in posed])
    tasks = [
        (prompt_for(each.text, term.context), term.defined, strength)
        for each, term in posed
        for strength in strengths
    ]
    keyed = {
        fingerprint([prompt, strength]): (prompt, _, strength) for prompt, _, strength in tasks
    }
    done = asker.run.complete("glossary.jsonl", keyed, partial(guided, asker.model), len(tasks))
    rows = []
    for number, strength in enumerate(strengths):
        replies = [
            SampledText(each["text"], each["finish_reason"])
            for each in done[number :: len(strengths)]
        ]
        arm = [
            {
                "strength": strength,
                "question": each.text,
                "before": before.text,
                "after": reply.text,
            }
            | {"was_right": before.grade == "right", "is_right": grade(each, reply) == "right"}
            for (each, _), before, reply in zip(posed, plain, replies, strict=True)
        ]
        right = [each["is_right"] for each in arm if each["was_right"]]
        wrong = [each["is_right"] for each in arm if not each["was_right"]]
        print(f"\n--glossary-strength {strength:g}")
        share("  mended", sum(wrong), len(wrong))
        share("  broken", right.count(False), len(right))
        rows += arm
    return rows


def main(
    split: Literal["tune", "held-back", "recall"] = "held-back",
    *,
    strengths: tuple[float, ...] = (),
    only: tuple[str, ...] = (),
    model: str = DEFAULT_MODEL,
    dtype: Literal["float32", "bfloat16"] = "float32",
    data: Path = SHARED_DATA / "contracts",
    out: Path = Path("runs/audit-validation"),
):
    loaded = unprior.load(model, dtype=dtype, pack=True)
    contracts = yaml.safe_load(CHECKS.read_text("utf-8"))[split]
    with RunFolder(out / f"{Path(model).name}-{split}", "audit validation", {}, split) as run:
        run.begin(loaded)
        asker = Asker(run, loaded, OPTIONS, lambda _: None)
        planted = [
            term
            for name, plans in contracts.items()
            if name in only or not only
            for term in planted_terms(data / f"{name}.txt", plans, asker)
        ]
        run.write_csv("answers.csv", judge_flags(asker, planted))
        if strengths:
            run.write_csv("glossary.csv", judge_glossary(asker, planted, strengths))


if __name__ == "__main__":
    cyclopts.run(main)
