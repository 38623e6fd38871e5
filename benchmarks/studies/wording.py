"""How `distinct` reads the wording of prompts: python -m benchmarks.studies.wording DATA_FOLDER

The rule was tuned on other rows: NoveltyBench's even ones, GSM8K's test and StrategyQA's dev set.
"""

import json
from collections import Counter
from pathlib import Path

import cyclopts

from unprior.runs.statistics import share_interval
from unprior.sampling.questions import wording_of


def main(data: Path):
    def lines(name):
        return [*map(json.loads, (data / name).read_text("utf-8").splitlines())]

    sets = {
        "NoveltyBench": lines("prompts/noveltybench_curated.jsonl")[1::2],
        "GSM8K": lines("questions/gsm8k/train.jsonl"),
        "StrategyQA": json.loads((data / "questions/strategyqa/train.json").read_text("utf-8")),
    }
    for name, rows in sets.items():
        read = Counter(wording_of(row.get("prompt") or row["question"]) for row in rows)
        for wording, count in read.items():
            print(f"{name}, {wording}: {count} of {len(rows)}, {share_interval(count, len(rows))}")


if __name__ == "__main__":
    cyclopts.run(main)
