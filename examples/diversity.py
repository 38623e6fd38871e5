"""Does XTC make a model's writing more varied, and what does that cost?

Run it as `python examples/diversity.py [MODEL]`. The default model is a download of 270 MB.
"""

import sys

import pandas as pd

import unprior

model = unprior.load(sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct")
prompts = [
    f"Write the first line of a story about {topic}."
    for topic in ("a lighthouse", "a lost key", "two rivals", "a night train", "a flood", "a crow")
]

# 1. Write six samples for each prompt, without XTC and with it.
rows = []
for label in ("baseline", "strong"):
    sampling = unprior.Sampling.preset(label)
    results = unprior.generate(model, prompts, sampling, n=6, max_tokens=20, seed=0)
    for prompt, completions in zip(prompts, results, strict=True):
        rows += [{"condition": label, "prompt": prompt, "text": each.text} for each in completions]
texts = pd.DataFrame(rows)
for row in texts.groupby("condition").head(3).itertuples():
    print(f"{row.condition:>8}  {row.text!r}")

# 2. Measure them. The tests against the baseline are paired by prompt.
measured = unprior.diversity.measure(texts)
shown = measured.table.query("metric in ['distinct_2', 'self_bleu_4', 'words']")
print(shown[["condition", "metric", "mean", "low", "high", "p"]].round(3).to_string(index=False))

# 3. Sweep: variety on the prompts, against accuracy on tasks that a program can check.
capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}
tasks = [{"prompt": f"What is the capital of {k}?", "contains": v} for k, v in capitals.items()]
swept = unprior.diversity.sweep(
    model,
    prompts=prompts,
    tasks=tasks,
    conditions=["light", "strong"],
    budget=30,  # points of accuracy; four tasks could not confirm a smaller loss
    max_tokens=20,
    task_tokens=12,
    match="none",
    embedding=False,
)
print(f"\n{swept.report.finding}")  # in a notebook, `swept` alone shows the whole report
