"""`audit`: tests each term of one glossary on one model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from unprior.engine.settings import Dtype
from unprior.options import merge_options
from unprior.runs.folder import Out, Progress, Record, RunFolder
from unprior.runs.result import StudyResult
from unprior.stroop.audit.findings import Finding, by_risk
from unprior.stroop.audit.margins import Naming, measure_margins
from unprior.stroop.audit.prompts import MEASURING, neutrals_for
from unprior.stroop.audit.renames import with_renames
from unprior.stroop.audit.report import audit_report
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.glossary.reading import GlossarySource, read_glossary
from unprior.stroop.precision import scoring_model
from unprior.stroop.prompts import Chat, chat_of
from unprior.stroop.settings import AuditOptions
from unprior.studies import ModelSource, study

if TYPE_CHECKING:
    from unprior.engine import Model

COMMAND = "audit"
BATCH_TERMS = 24

Complete = Callable[..., list[Record]]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AuditResult(StudyResult):
    """What `audit` returns. Its table has a row for each term, the riskiest first."""

    findings: list[Finding]

    def flagged_above(self, limit: float) -> list[Finding]:
        return [each for each in self.findings if each.flagged and each.interference.mean > limit]


@study(AuditOptions)
def audit(
    model: ModelSource,
    glossary: GlossarySource,
    out: Out = None,
    options: AuditOptions | None = None,
    progress: Progress | None = None,
    *,
    dtype: Dtype | None = "float32",
    device: str | None = None,
    **keywords: Any,
) -> AuditResult:
    """Find the terms of a glossary that a model is likely to misread.

    `glossary` is a file's path, a mapping from terms to definitions, a list or a DataFrame.
    `keywords` are the fields of `AuditOptions`. The other arguments are those of `measure`.
    """
    load = scoring_model(model, dtype, device)
    options = merge_options(AuditOptions, options, keywords)
    read = read_glossary(glossary, options.encoding)
    with RunFolder(out, COMMAND, {"chat": options.chat}, inputs=read.entries) as run:
        loaded = load()
        chat = chat_of(loaded, options.chat)
        entries = [_without_control_tokens(loaded, entry) for entry in read.entries]
        prompts = [MEASURING[0].prompt(entry, entry.name, chat) for entry in entries]
        for entry, tokens in zip(entries, loaded.encode_prompts(prompts), strict=True):
            loaded.room_after(len(tokens), f"the prompt for {entry.term[:40]!r}")
        run.begin(loaded, loaded.example_tokens(prompts[:1])[0])

        complete = partial(_complete, run, loaded, chat, progress)
        findings = _findings(read.entries, entries, complete)
        if options.renames:
            findings = with_renames(findings, partial(complete, "renames", work=measure_margins))
        findings = by_risk(findings)
        rows = [finding.row() for finding in findings]
        summary = {
            "model": run.manifest["model"],
            "chat": chat is not None,
            "term_count": len(findings),
            "flagged": [finding.entry.term for finding in findings if finding.flagged],
            "skipped": read.skipped,
            "terms": rows,
        }
        report = audit_report(findings, read.skipped, run.manifest["model"]["name"], prompts[0])
        run.write_csv("terms.csv", rows)
        run.finish(summary, report.html())
    return AuditResult(summary=summary, report=report, records=rows, findings=findings, out=run.out)


def _complete(
    run: RunFolder,
    model: "Model",
    chat: Chat | None,
    progress: Progress | None,
    stage: str,
    tasks: Mapping[str, Any],
    work: Callable[..., list[Record]],
) -> list[Record]:
    if not tasks:
        return []
    return run.complete(f"{stage}.jsonl", tasks, partial(work, model, chat), BATCH_TERMS, progress)


def _findings(given: Sequence[Entry], entries: list[Entry], complete: Complete) -> list[Finding]:
    from unprior.stroop.audit.derivation import derive  # imports torch, so only after the checks

    derived = complete("words", {entry.term: entry for entry in entries}, derive)
    entries = [
        replace(entry, targets=tuple(row["targets"]), distractors=tuple(row["distractors"]))
        for entry, row in zip(entries, derived, strict=True)
    ]
    namings = {}
    for entry in entries:
        namings[f"term: {entry.term}"] = Naming.throughout(entry, entry.name)
        namings[f"neutral: {entry.term}"] = Naming(entry, neutrals_for(entry)[: len(MEASURING)])
    margins = [row["margins"] for row in complete("margins", namings, measure_margins)]
    fits = [row["fit"] for row in derived]
    return [
        Finding(*parts)
        for parts in zip(given, entries, fits, margins[::2], margins[1::2], strict=True)
    ]


def _without_control_tokens(model: "Model", entry: Entry) -> Entry:
    """The name of a control token in a definition would otherwise end the user's turn."""
    definition = entry.definition
    for token in model.tokenizer.all_special_tokens:
        definition = definition.replace(token, f"{token[0]} {token[1:]}")
    return replace(entry, definition=definition)
