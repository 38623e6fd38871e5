"""Distil a student on the 80 bundled claims, read its evaluation, and correct its reasoning.

Run it with `python examples/distill.py`. It takes a few minutes on a laptop and saves the student
under ./runs. So few questions show the workflow only: a useful student needs a thousand or more.
"""

import unprior

# The teacher writes rationales, the student learns them, and a fifth is held out to evaluate it.
result = unprior.distill.run("example", stages=print)
print(f"\n{result.report.finding}")
print(f"The report is {result.out / 'report.html'}, and the student is in {result.student}.\n")

# `own` is the student's answer. `refined` is its answer after the teacher's rationale.
print(result.table[["question", "answer", "own", "refined"]].head().to_string(index=False))

# The answer is read from the rationale, so a rationale of yours can change it.
student = unprior.distill.load_student(result)
for rationale in (None, "Bats are not birds. They are mammals."):
    [prediction] = student.ask("Bats are birds.", rationale)
    print(f"\n{'Given' if rationale else 'Its own'} rationale: {prediction.rationale}")
    print(f"Answer: {prediction.answer} ({prediction.probabilities[prediction.answer]:.0%})")
