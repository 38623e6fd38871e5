"""Chooses the teacher's plausibility cut: python -m benchmarks.studies.plausibility QUESTIONS OUT

A reader that never saw the teacher, flan-t5-base, answers each question given a rationale. A good
rationale leads it to the answer that was to be supported, and is fluent by GPT-2's measure.
"""

import sys
from pathlib import Path

import numpy as np

import unprior
from unprior.distill.questions import at_most
from unprior.distill.rationalize import rationalize
from unprior.distill.reading import read_questions
from unprior.distill.settings import Teaching
from unprior.distill.teacher.flaws import find_flaws
from unprior.runs.statistics import mean_interval

CUTS = [0.0, 0.1, 0.3]
QUESTIONS = 100


def supported(reader, cases):
    prompts = [
        f"{why}\n{row['question']}\nOptions: {', '.join(row['choices'])}" for row, _, why in cases
    ]
    pairs = [(p, c) for p, (row, _, _) in zip(prompts, cases, strict=True) for c in row["choices"]]
    scores = iter(unprior.score(reader, pairs))
    return np.array(
        [max(row["choices"], key=lambda _: next(scores)) == answer for row, answer, _ in cases],
        float,
    )


def surprise(judge, cases):
    texts = [" " + (why or ".") for _, _, why in cases]
    prompts = [row["question"] for row, _, _ in cases]
    lengths = [len(tokens) for tokens in judge.prompt_tokenizer.bare(texts)]
    return -np.array(unprior.score(judge, zip(prompts, texts, strict=True))) / lengths


def main(file, out):
    questions = at_most(read_questions(file), QUESTIONS, seed=1)
    teacher, reader, judge = (
        unprior.load(name, dtype="bfloat16")
        for name in (
            "HuggingFaceTB/SmolLM2-360M-Instruct",
            "google/flan-t5-base",
            "openai-community/gpt2",
        )
    )
    items, first = np.repeat(range(len(questions)), 2), None
    for cut in CUTS:
        rows = rationalize(
            teacher, questions, Path(out) / str(cut), Teaching(recipe="paper", plausibility=cut)
        ).rows
        cases = [
            (row, row[side + "answer"], row[side + "rationale"])
            for row in rows
            for side in ("", "counterfactual_")
        ]
        flaws = find_flaws((row["question"], why) for row, _, why in cases)
        measures = {
            "supports its answer": supported(reader, cases),
            "nats a token": surprise(judge, cases),
            "flawed": np.array([bool(found) for found in flaws], float),
            "words": np.array([len(why.split()) for _, _, why in cases], float),
        }
        first = first or measures
        print(f"plausibility {cut}")
        for name, values in measures.items():
            change = mean_interval(values - first[name], items)
            print(
                f"  {name:22}{mean_interval(values, items):.3f}   change {change:+.3f}", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
