"""The remedies, judged on generated answers. Repeating the command resumes the run in `out`.

They were tuned on the bundled Stroop items and on the `tune` rows of remedies_facts.csv. This
script uses neither: only the paper's items and the `test` rows.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np

import unprior
from benchmarks.workloads import MODEL, STROOP_DATA
from unprior.engine.contrasting import Contrast
from unprior.engine.decoding.scheduler import Scheduler
from unprior.engine.generation import requests_for
from unprior.engine.settings import Generation
from unprior.runs.folder import RunFolder
from unprior.runs.statistics import mean_interval, ratio_interval
from unprior.runs.tables import read_table
from unprior.stroop.glossary.mentions import renamed
from unprior.stroop.remedy import glossary_guide
from unprior.stroop.remedy.guide import PLAUSIBILITY
from unprior.stroop.remedy.weighting import AdaptiveContrast
from unprior.stroop.settings import MeasureOptions
from unprior.stroop.stimuli import load_stimuli

FACTS = Path(__file__).with_name("remedies_facts.csv")
QUESTIONS = ("What kind of thing is the {}?", "Describe the {} in a few words.")
GREEDY = unprior.Sampling(temperature=0)
OPTIONS = Generation(max_tokens=32, seed=0)
CONTRASTS = {
    "fixed 0.5": Contrast(weight=0.5, plausibility=PLAUSIBILITY),
    "fixed 1": Contrast(weight=1, plausibility=PLAUSIBILITY),
    "adaptive 1": AdaptiveContrast(strength=1, plausibility=PLAUSIBILITY),
    "adaptive 6": AdaptiveContrast(strength=6, plausibility=PLAUSIBILITY),
}
ARMS = ("plain", "renaming", *CONTRASTS)


@dataclass(frozen=True)
class Case:
    kind: str
    term: str
    definition: str
    question: str
    right: tuple[str, ...]
    wrong: tuple[str, ...] = ()
    neutral: str = "item"

    def is_right(self, answer):
        """It names the defined meaning, and does so before it names the usual one."""
        return _first(self.right, answer) < _first(self.wrong, answer)


def _first(words, text):
    stems = (word.removesuffix("s") if len(word) > 4 else word for word in words)
    found = (re.search(rf"\b{re.escape(stem)}", text, re.IGNORECASE) for stem in stems)
    return min((match.start() for match in found if match), default=math.inf)


def cases(data):
    items = load_stimuli(MeasureOptions(items=data / "items.csv")).items
    for number, item in enumerate(item for item in items if item.family != "antonym"):
        asked = [question.format(item.word) for question in QUESTIONS]
        word, target, distractor = item.word, item.target, item.distractor
        case = Case("conflict", word, target, asked[0], (target,), (distractor,), item.neutrals[0])
        yield from (replace(case, question=question) for question in asked)
        aside = f"Yesterday we talked about {distractor}. {asked[number % 2]}"
        yield replace(case, kind="distractor mentioned", question=aside)
    for item in (item for item in items if item.family == "antonym"):
        question, synonym = f"What is another word for {item.word}?", item.distractor
        yield Case("usual sense", item.word, synonym, question, (synonym,), (), item.neutrals[0])
    for row in read_table(FACTS, ["split", "term", "definition", "question", "answers"]):
        if row["split"] == "test":
            right = tuple(row.list("answers"))
            yield Case("general knowledge", row["term"], row["definition"], row["question"], right)


def request(model, case, arm):
    """Every arm states the definition in the same words."""
    term, question = case.term, case.question
    if arm == "renaming":
        term, question = case.neutral, renamed(question, term, case.neutral)
    guide = glossary_guide(model, {term: case.definition}, strength=0)
    if arm in CONTRASTS:
        guide = replace(guide, contrast=CONTRASTS[arm])
    [made] = requests_for(model, question, GREEDY, OPTIONS, guide=guide)
    return made


def answer(model, arms, batch):
    """A case's arms run side by side, and share its prompts."""
    requests = [request(model, case, arm) for case in batch for arm in arms]
    ended = {number: done.text for number, _, done in Scheduler(model).run(requests) if done}
    texts = iter(text for _, text in sorted(ended.items()))
    return [{arm: next(texts) for arm in arms} for _ in batch]


def show(kind, judged, arms):
    terms = [case.term for case, _ in judged]
    right = {
        arm: np.array([case.is_right(row[arm]) for case, row in judged], float) for arm in arms
    }
    print(f"\n{kind}: {len(judged)} answers")
    for arm in arms:
        change = right[arm] - right["plain"]
        line = f"  {arm:10} right {mean_interval(100 * right[arm], terms):.1f}"
        if arm != "plain":
            line += f"  change {mean_interval(100 * change, terms):+.1f}"
            line += f"  errors gone {ratio_interval(change, 1 - right['plain'], terms):.0%}"
        print(line)


def main(
    arms: tuple[str, ...] = ARMS,
    model: str = MODEL,
    data: Path = STROOP_DATA,
    out: Path = Path("runs/remedies"),
):
    loaded, arms = unprior.load(model, dtype="float32"), tuple(dict.fromkeys(["plain", *arms]))
    tasks = {f"{case.definition} | {case.question}": case for case in cases(data)}
    with RunFolder(out / Path(model).name, "remedies", {"arms": arms}, tasks) as run:
        run.begin(loaded)
        rows = run.complete("answers.jsonl", tasks, partial(answer, loaded, arms), batch_size=32)
    kinds = defaultdict(list)
    for case, row in zip(tasks.values(), rows, strict=True):
        kinds[case.kind].append((case, row))
    kinds["no conflict, both kinds"] = kinds["usual sense"] + kinds["general knowledge"]
    for kind, judged in kinds.items():
        show(kind, judged, arms)


if __name__ == "__main__":
    cyclopts.run(main)
