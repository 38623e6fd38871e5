"""`audit`: asks one model about each term of one document."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from unprior.client.described import described_endpoint
from unprior.client.endpoint import Endpoint
from unprior.client.sampling import ChatModel, ChatModelSource, chat_model_loader, example_of
from unprior.engine.settings import Dtype
from unprior.errors import UsageError
from unprior.options import merge_options
from unprior.runs.folder import Out, Progress, RunFolder, Stages, checked_out
from unprior.runs.result import StudyResult
from unprior.runs.tables import TableSource
from unprior.runs.workers import workers_of
from unprior.stroop.audit.asking import Asker, prompt_for
from unprior.stroop.audit.definitions import DefinedTerms
from unprior.stroop.audit.documents import read_document
from unprior.stroop.audit.earlier import COMMAND, earlier_audit, is_earlier
from unprior.stroop.audit.examining import ask_three_ways, questions_for
from unprior.stroop.audit.excerpts import contexts_for
from unprior.stroop.audit.findings import Asked, TermFinding, by_risk, finding_for
from unprior.stroop.audit.interference import interference_of
from unprior.stroop.audit.questions import TermQuestion, read_questions
from unprior.stroop.audit.remedies import with_remedies
from unprior.stroop.audit.report import audit_report
from unprior.stroop.audit.writer import writer_for
from unprior.stroop.glossary.entries import Entry
from unprior.stroop.glossary.reading import GlossarySource
from unprior.stroop.precision import scoring_model
from unprior.stroop.settings import AuditOptions
from unprior.studies import study

# They change no stored answer, so a run can be repeated with more or fewer remedies.
NOT_SETTINGS = {"encoding", "remedies", "renames"}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AuditResult(StudyResult):
    """What `audit` returns. Its table has a row for each term, the riskiest first."""

    findings: list[TermFinding]


@study(AuditOptions)
def audit(
    model: ChatModelSource,
    glossary: GlossarySource,
    out: Out = None,
    options: AuditOptions | None = None,
    progress: Progress | None = None,
    *,
    questions: TableSource | None = None,
    writer: "ChatModelSource | None" = None,
    stages: Stages | None = None,
    dtype: Dtype | None = "float32",
    device: str | None = None,
    **keywords: Any,
) -> AuditResult:
    """Ask a model about a document's defined terms, and find those that it gets wrong.

    `model` and `writer` are each a model, its name, a server's URL or a served model.
    `glossary` is a file's path, a mapping from terms to definitions, a list or a DataFrame.
    `questions` is a table of your own. `keywords` are the fields of `AuditOptions`. `stages` gives
    a progress function for each stage's name. The other arguments are those of `measure`.
    """
    load = _loader(model, dtype, device)
    options = merge_options(AuditOptions, options, keywords)
    document = read_document(glossary, options.encoding)
    terms = DefinedTerms(document.entries)
    own = [] if questions is None else read_questions(questions, terms, options.encoding)
    chosen = [terms.named(term, "--only-term") for term in options.only_term]
    entries = [entry for entry in document.entries if entry in chosen or not chosen]
    settings = options.model_dump(exclude=NOT_SETTINGS)
    writing = None if writer is None else _writer(writer, device)
    if (folder := checked_out(out)) and is_earlier(folder):
        given = options.model_dump(exclude=NOT_SETTINGS, exclude_defaults=True)
        given |= {"chat": options.chat} | ({"questions": "given"} if own or writing else {})
        summary, findings, report = earlier_audit(folder, document, load(), given)
        rows = summary["terms"]
        return AuditResult(
            summary=summary, report=report, records=rows, findings=findings, out=folder
        )

    settings["writer"] = writing and writing.name
    with RunFolder(out, COMMAND, settings, [document.entries, document.text, own]) as run:
        loaded = load()
        if writing and workers_of(loaded) and not isinstance(writing, Endpoint):
            raise UsageError("with --ray, --writer should be a server's URL: give one, or drop it")
        stages = stages or (lambda _: progress)
        asker = Asker(run, loaded, options, stages)
        run.begin(loaded, example_of(loaded, prompt_for("")) if asker.chat else None)
        write = partial(
            questions_for,
            terms=terms,
            asker=asker,
            writer=writer_for(asker, writing),
            writes_all=bool(writing),
        )
        findings, contexts = _findings(asker, write, entries, terms, document.text, own)
        if options.remedies:
            findings = with_remedies(
                asker, findings, contexts, terms, document.text, options.renames
            )
        findings = by_risk(findings)
        rows = [finding.row() for finding in findings]
        is_whole = asker.fits(document.text)
        summary = {
            "model": run.manifest["model"],
            "chat": asker.chat,
            "context": "document" if is_whole else "excerpts",
            "term_count": len(findings),
            "flagged": [finding.entry.term for finding in findings if finding.flagged],
            "skipped": document.skipped,
            "terms": rows,
        }
        name = run.manifest["model"]["name"]
        report = audit_report(
            findings, document.skipped, name, is_whole, asker.limit, options.remedies
        )
        run.write_csv("terms.csv", rows)
        run.write_csv("answers.csv", [each.row() for finding in findings for each in finding.asked])
        run.finish(summary, report.html())
    return AuditResult(summary=summary, report=report, records=rows, findings=findings, out=run.out)


def _findings(
    asker: Asker,
    write: Callable[[Sequence[Entry]], list[TermQuestion]],
    entries: Sequence[Entry],
    terms: DefinedTerms,
    document: str,
    own: Sequence[TermQuestion],
) -> tuple[list[TermFinding], dict[str, str]]:
    """Return the findings and each term's context. A term with `own` questions gets no others."""
    given = {question.term for question in own}
    askable = [each for each in entries if each.term in given or not each.points_elsewhere]
    fitting = contexts_for(askable, terms, document, asker.fits)
    contexts = {entry.term: context for entry, context in fitting.items()}
    lacking = [entry for entry in fitting if entry.term not in given]
    questions = [question for question in own if question.term in contexts]
    questions += write(lacking)
    asked: dict[str, list[Asked]] = {entry.term: [] for entry in entries}
    for each in ask_three_ways(asker, questions, contexts, terms):
        asked[each.question.term].append(each)
    model = asker.model
    figures = {} if isinstance(model, Endpoint) else interference_of(asker, model, [*fitting])

    def reason(entry: Entry) -> str:
        if entry.term in contexts:
            return "no question could be written"
        return "its definition does not fit" if entry in askable else "it is defined elsewhere"

    findings = [finding_for(entry, asked[entry.term], reason(entry)) for entry in entries]
    return [replace(each, interference=figures.get(each.entry.term)) for each in findings], contexts


def _loader(model: Any, dtype: Dtype | None, device: str | None) -> Callable[[], ChatModel]:
    is_served = isinstance(model, Endpoint) or (isinstance(model, str) and "://" in model)
    return chat_model_loader(model) if is_served else scoring_model(model, dtype, device)


def _writer(writer: Any, device: str | None) -> ChatModel:
    if isinstance(writer, str) and "://" in writer:
        return described_endpoint(writer)[1]
    return _loader(writer, None, device)()
