"""A JSON schema, beside asking in the prompt: python -m benchmarks.studies.constraints"""

import json

import cyclopts
import jsonschema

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


def main(model: str = DEFAULT_MODEL):
    loaded, sampling = unprior.load(model, pack=True), unprior.Sampling(min_p=0.05)
    prompt = f"Invent a person. Reply only with JSON that follows this schema: {json.dumps(PERSON)}"
    for name, schema in (("asked", None), ("json_schema", PERSON)):
        [samples] = unprior.generate(
            loaded, prompt, sampling, n=SAMPLES, max_tokens=48, seed=0, json_schema=schema
        )
        valid = sum(follows_schema(each.text) for each in samples)
        print(f"{name}: {share_interval(valid, SAMPLES):.0%} valid, such as {samples[0].text!r}")


if __name__ == "__main__":
    cyclopts.run(main)
