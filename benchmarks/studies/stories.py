"""Clichés in stories, and what removes them: python -m benchmarks.studies.stories OUT.json

The list of clichés comes from one seed, and each remedy is tried on another. The texts are kept.
"""

import json
import time
from pathlib import Path

import cyclopts

import unprior
from unprior.diversity import cliches
from unprior.diversity.metrics.meanings import count_meanings
from unprior.engine.settings import DEFAULT_MODEL
from unprior.runs.statistics import share_interval
from unprior.sampling.bans import Bans

PROMPT = "Write a short story."
SAMPLES = 32


def main(out: Path, model: str = DEFAULT_MODEL):
    drawn = json.loads(out.read_text("utf-8")) if out.exists() else {}
    loaded, sampling = unprior.load(model, pack=True), unprior.Sampling(min_p=0.05)

    def texts(name, prompt=PROMPT, seed=1, **options):
        if name not in drawn:
            began = time.process_time()
            [samples] = unprior.generate(
                loaded, prompt, sampling, n=SAMPLES, max_tokens=64, seed=seed, **options
            )
            drawn[name] = time.process_time() - began, [each.text for each in samples]
            out.write_text(json.dumps(drawn), "utf-8")
        return drawn[name][1]

    found = cliches({PROMPT: texts("first", seed=0)})
    bans, listed = found.summary["bans"], ", ".join(found.table["cliche"])
    print(len(bans), "clichés:", listed)
    remedies = {
        "plain": {},
        "asked": {"prompt": f"{PROMPT} Do not use any of these: {listed}."},
        "ban": {"ban": bans},
        "distinct": {"distinct": True},
    }
    for name, options in remedies.items():
        stories = texts(name, **options)
        uses = [sum(Bans([ban]).find(text, 0, True).matched for ban in bans) for text in stories]
        own = cliches({PROMPT: stories}).summary["cliches"]
        print(
            f"{name}: {share_interval(sum(map(bool, uses)), SAMPLES):.0%} have a listed cliché,",
            f"{sum(uses) / SAMPLES:.1f} each; {count_meanings(PROMPT, stories)} meanings;",
            f"{drawn[name][0]:.1f} CPU seconds; {len(own)} clichés of their own:",
            [(each["cliche"], each["texts"]) for each in own[:5]],
            [(each["cliche"], each["texts"]) for each in own if each["kind"] == "name"],
        )


if __name__ == "__main__":
    cyclopts.run(main)
