"""`unprior audit`: which terms of a contract or a glossary a model gets wrong."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from unprior.cli.common import Json, ModelOptions, OutFlag, Ray, inert, note, progress
from unprior.cli.diversity.options import SERVER, source_of
from unprior.cli.stroop import Float32ModelOptions
from unprior.client.settings import EndpointOptions
from unprior.distributed.settings import Scaling
from unprior.errors import UsageError
from unprior.stroop.settings import AuditOptions

if TYPE_CHECKING:
    from unprior.client.sampling import ChatModelSource
    from unprior.stroop.audit.findings import TermFinding
    from unprior.stroop.glossary.entries import Glossary

ASKING = Parameter(name="*", group="Asking", show_default=False)


class AuditedEndpoint(EndpointOptions):
    endpoint: str | None = None
    """The URL of an OpenAI-compatible server, whose model is audited in place of a local one."""


def audit(
    glossary: Path,
    /,
    *,
    out: OutFlag = None,
    json: Json = False,
    list_terms: Annotated[bool, Parameter(name="--list", negative=())] = False,
    fail_above: int | None = None,
    questions: Annotated[Path | None, Parameter(group="Asking")] = None,
    writer: Annotated[str | None, Parameter(group="Asking")] = None,
    options: Annotated[AuditOptions, ASKING] = AuditOptions(),
    model: Float32ModelOptions = Float32ModelOptions(),
    server: Annotated[AuditedEndpoint, SERVER] = AuditedEndpoint(),
    scaling: Ray = Scaling(),
) -> None:
    """Ask a model about a document's defined terms, show its wrong answers, and try remedies.

    Parameters
    ----------
    glossary
        A table, YAML, JSON, Markdown, HTML, or a contract as text, DOCX or PDF; or `example`.
    list_terms
        Show the definitions that were read and those that were skipped. Loads no model.
    fail_above
        Exit with status 1 if more terms than this are flagged, or none could be tested.
    questions
        A table of your own questions, with the columns question and answer, and maybe term.
    writer
        A model to write questions: an id, a folder, or URL,model=NAME,key=VARIABLE. By default,
        the audited one.
    """
    if fail_above is not None and fail_above < 0:
        raise UsageError("--fail-above should be a number of terms, such as 0")

    from unprior.stroop.glossary.reading import read_glossary

    if list_terms:
        if fail_above is not None or out is not None:
            raise UsageError("--list tests nothing and writes nothing: drop --fail-above and --out")
        return _list(read_glossary(glossary, options.encoding), json)

    from unprior.cli.results import show
    from unprior.runs.folder import default_folder
    from unprior.stroop.audit.documents import read_document
    from unprior.stroop.audit.study import NOT_SETTINGS
    from unprior.stroop.audit.study import audit as run_audit

    document = read_document(glossary, options.encoding)
    # Float32 is this command's default, and no choice that --endpoint should refuse.
    audited = ModelOptions(**model.model_dump(exclude_unset=True)) if server.endpoint else model
    with source_of(audited, server, scaling) as (source, known), progress("Auditing") as bar:
        choices = (document, questions, writer, options.model_dump(exclude=NOT_SETTINGS))
        out = out or default_folder("audit", *known, *choices)
        author = _writer(writer, model, server)
        result = run_audit(
            source,
            document,
            out,
            options,
            questions=questions,
            writer=author,
            stages=bar.stage,
            dtype=None,
        )
    show(result.report, result.summary, json, out)
    if fail_above is not None:
        _fail_above(fail_above, result.findings)


def _writer(
    name: str | None, model: ModelOptions, server: EndpointOptions
) -> "ChatModelSource | None":
    from unprior.client.described import described_endpoint

    if name is None or "://" not in name:
        return None if name is None else ModelOptions(model=name, device=model.device).load
    return described_endpoint(name, **server.model_dump(exclude={"endpoint", "key_variable"}))[1]


def _fail_above(limit: int, findings: Sequence["TermFinding"]) -> None:
    if (flagged := sum(finding.flagged for finding in findings)) > limit:
        note(f"Flagged terms: {flagged:,}, which is above {limit:,}")
        raise SystemExit(1)
    if all(finding.verdict == "not tested" for finding in findings):
        note("No term could be tested")
        raise SystemExit(1)


def _list(glossary: "Glossary", json: bool) -> None:
    from unprior.runs.storage import to_json

    if json:
        print(to_json({"terms": glossary.entries, "skipped": glossary.skipped}))
        return
    lines = [f"Read: {len(glossary.entries):,}"]
    lines += [f"  {entry.term}: {entry.definition}" for entry in glossary.entries]
    lines += ["", f"Skipped: {len(glossary.skipped):,}"]
    print(inert("\n".join(lines + [f"  {each}" for each in glossary.skipped])))
