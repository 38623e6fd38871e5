"""Opens an audit that release 0.1.0 wrote. It scored words and asked no questions."""

from pathlib import Path

from unprior.errors import UsageError
from unprior.runs.folder import MANIFEST, SUMMARY, Record, fingerprint, read_manifest, read_summary
from unprior.runs.manifest import NamedModel, describe_model, differences
from unprior.runs.report import Report, Table
from unprior.stroop.audit.findings import Remedy, TermFinding
from unprior.stroop.audit.report import TITLE
from unprior.stroop.glossary.entries import Entry, Glossary

COMMAND = "audit"
_SHOWN = ("term", "verdict", "interference", "rename")


def is_earlier(out: Path) -> bool:
    return (out / MANIFEST).is_file() and [*read_manifest(out, COMMAND)["settings"]] == ["chat"]


def earlier_audit(
    out: Path, glossary: Glossary, model: NamedModel, settings: Record
) -> tuple[Record, list[TermFinding], Report]:
    """Return what the folder holds, if it is finished and the same command wrote it."""
    stored = read_manifest(out, COMMAND)
    wanted = {"input_hash": fingerprint(glossary.entries), "model": describe_model(model)}
    changes = differences(stored, stored | wanted | {"settings": settings})
    if changes or not (out / SUMMARY).exists():
        raise UsageError(
            f"{out} holds an audit of release 0.1.0 ({'; '.join(changes) or 'unfinished'}), "
            "whose method is gone: choose another --out"
        )
    summary = read_summary(out, COMMAND)
    rows = summary["terms"]
    findings = [
        TermFinding(
            Entry(row["term"], row["definition"]),
            row["verdict"],
            bool(row["flagged"]),
            interference=row["interference"],
            remedies=[Remedy("rename", row["rename"], "")] if row["rename"] else [],
        )
        for row in rows
    ]
    finding = f"Release 0.1.0 flagged {len(summary['flagged']):,} of {len(rows):,} terms."
    note = "It asked no questions. To see what the model answers, choose another --out."
    table = Table("Terms", [{name.title(): row[name] for name in _SHOWN} for row in rows])
    return summary, findings, Report(TITLE, finding, [note], tables=[table])
