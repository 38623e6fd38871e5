"""Distil a student on the 80 bundled claims, read its evaluation, and give it a rationale.

Run it with `python examples/distill.py`. It takes a few minutes on a laptop and saves the student
under ./runs. With so few questions it is no better than guessing, and shows only the workflow:
a useful student needs a thousand or more.
"""

import transformers

import unprior

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# The teacher writes rationales, the student learns them, and a fifth is held out to evaluate it.
result = unprior.distill.run("example", stages=print)
print(f"\n{result.report.finding}")
print(f"The report is {result.out / 'report.html'}, and the student is in {result.student}.\n")

# `own` is the student's answer. `refined` is its answer after the teacher's rationale.
print(result.table[["question", "answer", "own", "refined"]].head().to_string(index=False))

# The choices are scored after the rationale, so a rationale of yours moves their probabilities.
student = unprior.distill.load_student(result)
for rationale in (None, "Bats are not birds. They are mammals."):
    [prediction] = student.ask("Bats are birds.", rationale)
    print(f"\n{'Given' if rationale else 'Its own'} rationale: {prediction.rationale}")
    print(f"Answer: {prediction.answer} ({prediction.probabilities[prediction.answer]:.0%})")
