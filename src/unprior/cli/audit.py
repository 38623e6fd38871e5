"""`unprior audit`: which terms of a glossary or a contract a model is likely to misread."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from unprior.cli.common import Json, OutFlag, Ray, inert, note, progress
from unprior.cli.stroop import Float32ModelOptions
from unprior.distributed.settings import Scaling
from unprior.errors import UsageError
from unprior.stroop.settings import AuditOptions

if TYPE_CHECKING:
    from unprior.stroop.glossary.entries import Glossary


def audit(
    glossary: Path,
    /,
    *,
    out: OutFlag = None,
    json: Json = False,
    list_terms: Annotated[bool, Parameter(name="--list", negative=())] = False,
    fail_above: float | None = None,
    options: Annotated[AuditOptions, Parameter(name="*")] = AuditOptions(),
    model: Float32ModelOptions = Float32ModelOptions(),
    scaling: Ray = Scaling(),
) -> None:
    """Find the terms of a glossary that a model will misread, and propose new names.

    Parameters
    ----------
    glossary
        A table, YAML, JSON, Markdown, HTML, or a contract as text, DOCX or PDF; or `example`.
    list_terms
        Show the definitions that were read and those that were skipped. Loads no model.
    fail_above
        Exit with status 1 if a term at risk has a pull (its interference, in nats) above this;
        0 fails on any such term.
    """
    if fail_above is not None and math.isnan(fail_above):
        raise UsageError("--fail-above should be a number, such as 4")

    from unprior.stroop.glossary.reading import read_glossary

    terms = read_glossary(glossary, options.encoding)
    if list_terms:
        if fail_above is not None or out is not None:
            raise UsageError("--list tests nothing and writes nothing: drop --fail-above and --out")
        return _list(terms, json)

    from unprior.cli.results import show
    from unprior.runs.folder import default_folder
    from unprior.stroop.audit.study import audit as run_audit

    out = out or default_folder("audit", terms.entries, model.model, model.dtype, options.chat)
    with progress("Auditing") as report, model.loader(scaling) as load:
        result = run_audit(load, terms, out, options, report, dtype=None)
    show(result.report, result.summary, json, out)
    if fail_above is not None and (failed := result.flagged_above(fail_above)):
        note(f"Terms at risk with a pull above {fail_above:g}: {len(failed)}")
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
