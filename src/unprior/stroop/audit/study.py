"""The audit of one glossary on one model, from the file to a finished run folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unprior.runs.folder import Progress, Record, RunFolder
from unprior.runs.report import Report
from unprior.stroop.audit.findings import Finding, by_risk
from unprior.stroop.audit.margins import Naming, measure_margins
from unprior.stroop.audit.prompts import MEASURING, neutrals_for
from unprior.stroop.audit.renames import with_renames
from unprior.stroop.audit.report import audit_report
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.glossary.reading import GlossarySource, read_glossary
from unprior.stroop.prompts import Chat, chat_of
from unprior.stroop.settings import AuditOptions

if TYPE_CHECKING:
    from unprior.engine import Model

COMMAND = "audit"
BATCH_TERMS = 24

Complete = Callable[..., list[Record]]


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    """The riskiest first."""
    summary: Record
    report: Report

    def flagged_above(self, limit: float) -> list[Finding]:
        return [each for each in self.findings if each.flagged and each.interference.mean > limit]


def audit(
    model: "Model | Callable[[], Model]",
    glossary: GlossarySource,
    out: str | Path,
    options: AuditOptions | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Audit a glossary into the run folder `out`, resuming whatever it already holds.

    `glossary` is a file's path or a mapping from terms to definitions. `model` may be a function
    that loads it, to be called once file and folder have been checked.
    """
    options = options or AuditOptions()
    read = read_glossary(glossary, options.encoding)
    with RunFolder(out, COMMAND, {"chat": options.chat}, inputs=read.entries) as run:
        loaded = model() if callable(model) else model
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
    return Audit(findings, summary, report)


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
