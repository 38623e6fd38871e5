"""Does the audit find what it should? Run folders go under `out`, so a run can be resumed.

The audit was tuned on the bundled Stroop items and on the `tune` rows of audit_terms.csv. This
script uses neither: only the paper's items and the `test` rows.
"""

from pathlib import Path
from typing import Literal

import cyclopts
import numpy as np
from scipy import stats

import unprior
from benchmarks.workloads import MODEL, STROOP_DATA
from unprior.runs.statistics import Estimate, share_interval
from unprior.runs.tables import read_table
from unprior.stroop.audit.study import audit
from unprior.stroop.behaviour import measure
from unprior.stroop.glossary.entries import Entry, Glossary
from unprior.stroop.settings import AuditOptions, MeasureOptions
from unprior.stroop.stimuli import load_stimuli

TERMS = Path(__file__).with_name("audit_terms.csv")
CONFLICTS = ("arbitrary", "polysemy", "domain")
Part = Literal["ranking", "controls", "antonyms", "stroop"]


def audited(model, entries, out, renames=False):
    """Findings in the order of `entries`. A word that comes again goes in a further glossary."""
    glossaries = []
    for entry in entries:
        if not (free := [each for each in glossaries if entry.term.casefold() not in each]):
            glossaries += (free := [{}])
        free[0][entry.term.casefold()] = entry
    options = AuditOptions(renames=renames)
    found = {
        finding.given: finding
        for number, each in enumerate(glossaries)
        for finding in audit(
            model, Glossary((*each.values(),)), f"{out}-{number}", options
        ).findings
    }
    return [found[entry] for entry in entries]


def share(flags):
    return f"{sum(flags)} of {len(flags)}, {share_interval(sum(flags), len(flags)):.0%}"


def spearman(one, other):
    def rho(first, second):
        return stats.spearmanr(first, second).statistic

    draws = {"paired": True, "n_resamples": 2000, "rng": np.random.default_rng(0)}
    interval = stats.bootstrap((one, other), rho, method="percentile", **draws).confidence_interval
    return Estimate(rho(one, other), *interval)


def pulls(findings):
    return [finding.interference.mean for finding in findings]


def show(name, findings):
    strong = [each.pulls_firmly for each in findings]
    print(f"{name}: flagged {share([each.flagged for each in findings])}", end="; ")
    print(f"by the pull alone {share(strong)}; median pull {np.median(pulls(findings)):.1f}")
    if any(each.rename for each in findings):
        print(f"  renamed {share([bool(each.rename) for each in findings if each.flagged])}")


def main(
    parts: tuple[Part, ...] = ("ranking", "controls", "antonyms", "stroop"),
    model: str = MODEL,
    data: Path = STROOP_DATA,
    out: Path = Path("runs/audit-validation"),
    renames: bool = True,
):
    loaded, out = unprior.load(model, dtype="float32"), out / Path(model).name
    files = {"items": data / "items.csv", "styles": data / "styles.csv"}
    items = load_stimuli(MeasureOptions(**files)).items
    conflicts = [item for item in items if item.family in CONFLICTS]
    withheld = [Entry(item.word, item.target) for item in conflicts]
    given = [Entry(item.word, item.target, (), (item.distractor,)) for item in conflicts]

    if "ranking" in parts:
        derived = audited(loaded, withheld, out / "withheld")
        rho = spearman(pulls(derived), pulls(audited(loaded, given, out / "given")))
        print(f"Spearman, derived against given distractor: {rho}")
        show("The paper's non-antonym items", derived)
    if "stroop" in parts:
        options = MeasureOptions(**files, only_family=CONFLICTS, chat=False)
        effects = measure(loaded, out / "stroop", options).effects.groupby("item")["interference"]
        theirs = effects.mean()[[item.id for item in conflicts]]
        for name, entries in (("withheld", withheld), ("given", given)):
            rho = spearman(pulls(audited(loaded, entries, out / name)), theirs)
            print(f"Spearman, distractor {name}, against the paper's test with no chat: {rho}")
    if "controls" in parts:
        rows = read_table(TERMS, ["split", "kind", "term", "definition"])
        for kind in ("redefined", "usual", "coined"):
            kept = [row for row in rows if (row["split"], row["kind"]) == ("test", kind)]
            entries = [Entry(row["term"], row["definition"]) for row in kept]
            show(f"Sentences, {kind}", audited(loaded, entries, out / kind, renames))
    if "antonyms" in parts:
        antonyms = [item for item in items if item.family == "antonym"][::2]
        for name, side in (("synonym", "distractor"), ("opposite", "target")):
            entries = [Entry(item.word, getattr(item, side)) for item in antonyms]
            show(f"Defined as its {name}", audited(loaded, entries, out / name))


if __name__ == "__main__":
    cyclopts.run(main)
