"""Measure how far a model holds to a word's usual meaning, then audit a contract's terms.

Run it with `python examples/stroop.py`. It takes about a minute on a laptop and writes no files:
pass `out=` to any study for a run folder with a report. So few items show the workflow only.
"""

import pandas as pd

import unprior

model = unprior.load("HuggingFaceTB/SmolLM2-135M-Instruct")

# Each item redefines a word ("dentist" means volcano). Interference is how much the word's usual
# meaning (teeth) lowers the odds of the defined one, compared with a neutral word.
result = unprior.stroop.measure(model, per_family=4, neutrals=2, only_style="glossary")
print(result.report.finding, end="\n\n")
print(result.table.groupby("family")["interference"].mean().round(2).to_string(), end="\n\n")
print(unprior.stroop.analyze(result).report.finding, end="\n\n")

# Your own items can be a DataFrame, a list or a file.
items = pd.DataFrame(
    {"word": ["port", "cloud"], "target": ["wine", "server"], "distractor": ["harbour", "rain"]}
)
own = unprior.stroop.measure(model, items=items, only_style="contract")
print(own.table[["word", "interference"]].round(2).to_string(index=False), end="\n\n")

# The audit needs only terms and definitions. A contract's path works in their place.
glossary = {
    "Runner": "a junior waiter who carries plates from the kitchen",
    "Menu": "the list of dishes to be served",
}
audit = unprior.stroop.audit(model, glossary)
print(audit.report.finding)
print(audit.table[["term", "verdict", "interference", "rename"]].round(2).to_string(index=False))
