"""Bans and a schema, beside asking in the prompt: python -m benchmarks.studies.constraints"""

import json
import re
import time
from itertools import islice, product

import cyclopts
import jsonschema
from wordfreq import top_n_list

import unprior
from unprior.engine.settings import DEFAULT_MODEL
from unprior.runs.statistics import share_interval

SAMPLES = 40
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "mood": {"enum": ["calm", "cheerful", "cross"]},
    },
    "required": ["name", "age", "mood"],
    "additionalProperties": False,
}


def follows_schema(text):
    try:
        jsonschema.validate(json.loads(text), PERSON)
    except (ValueError, jsonschema.ValidationError):
        return False
    return True


def main(model: str = DEFAULT_MODEL, only: str = ""):
    """`only` keeps the measurements whose name matches that pattern."""
    loaded, sampling = unprior.load(model, pack=True), unprior.Sampling(min_p=0.05)

    def measure(name, prompt, passes, **options):
        if not re.search(only, name):
            return
        unprior.generate(loaded, "Hi", seed=0, **options | {"max_tokens": 1})  # warm up
        began = time.process_time()
        [samples] = unprior.generate(loaded, prompt, sampling, n=SAMPLES, seed=0, **options)
        seconds, texts = time.process_time() - began, [each.text for each in samples]
        passed = sum(map(passes, texts))
        interval = share_interval(passed, SAMPLES)
        print(
            f"{name}: {passed} pass, {interval}, {seconds:.1f} CPU seconds", texts[:3], flush=True
        )

    # Pairs of words fill the list to 5,000. They are seldom met, but many words begin one.
    words = top_n_list("en", 300)[200:]
    filler = [*islice(map(" ".join, product(words, words)), 4999)]
    story = "Write a story."
    for cliche in ("nestled", "once upon a time"):
        bans = [cliche, *filler]

        def is_free(text, bans=bans):
            return not any(ban in text.lower() for ban in bans)

        measure(f"{cliche}, plain", story, is_free, max_tokens=24)
        measure(f"{cliche}, asked", f'{story} Do not write "{cliche}".', is_free, max_tokens=24)
        measure(f"{cliche}, banned", story, is_free, max_tokens=24, ban=bans)
    person = f"Invent a person. Reply only with JSON that follows this schema: {json.dumps(PERSON)}"
    measure("JSON, asked", person, follows_schema, max_tokens=48)
    measure("JSON, schema", person, follows_schema, max_tokens=48, json_schema=PERSON)


if __name__ == "__main__":
    cyclopts.run(main)
