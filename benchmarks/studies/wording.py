"""How `distinct` reads the wording of prompts: python -m benchmarks.studies.wording DATA_FOLDER

The rule was tuned on other rows: 60 of NoveltyBench's, and the others' test or dev sets.
"""

import json
from collections import Counter
from pathlib import Path

import cyclopts

from benchmarks.studies.distinct import untuned
from unprior.runs.statistics import share_interval
from unprior.sampling.questions import wording_of


def main(data: Path):
    def lines(name):
        return [*map(json.loads, (data / name).read_text("utf-8").splitlines())]

    sets = {
        "NoveltyBench": untuned(lines("prompts/noveltybench_curated.jsonl")),
        "GSM8K": lines("questions/gsm8k/train.jsonl"),
        "StrategyQA": json.loads((data / "questions/strategyqa/train.json").read_text("utf-8")),
        "CommonsenseQA": [
            {"prompt": _with_choices(row["question"])}
            for row in lines("questions/commonsenseqa/train_rand_split.jsonl")
        ],
    }
    for name, rows in sets.items():
        read = Counter(wording_of(row.get("prompt") or row["question"]) for row in rows)
        for wording, count in read.items():
            share = share_interval(count, len(rows))
            print(f"{name}, {wording}: {count} of {len(rows)}, {share:.1%}")


def _with_choices(question):
    choices = (f"({each['label']}) {each['text']}" for each in question["choices"])
    return " ".join([question["stem"], *choices])


if __name__ == "__main__":
    cyclopts.run(main)
