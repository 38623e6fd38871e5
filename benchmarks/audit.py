"""The audit's time against the number of terms, and the cost of generating with a glossary."""

import tempfile
import time
from dataclasses import replace

import cyclopts
import torch
from timing import race, report, timed
from transformers import AutoConfig, AutoModelForCausalLM
from workloads import MODEL, STROOP_DATA

import unprior
from unprior.stroop.audit.study import audit
from unprior.stroop.glossary.entries import Glossary
from unprior.stroop.glossary.reading import read_glossary
from unprior.stroop.remedy import glossary_guide

GLOSSARY = STROOP_DATA.parent / "glossaries" / "glosario.yml"
PREFIXES = ("", "old ", "new ", "red ", "blue ", "left ", "right ", "high ", "low ", "main ")
SMALL = {"num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 16, "head_dim": 16}


def small_model(model):
    """Random weights, one narrow layer and a tokenizer of 2,000 tokens: the audit's own work
    then counts for as much of the time as it can, and would show if it grew too fast."""
    words = [entry.definition for entry in read_glossary(GLOSSARY).entries]
    tokenizer = model.tokenizer.train_new_from_iterator([words], 2000, show_progress=False)
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = AutoConfig.for_model("llama", vocab_size=len(tokenizer), **SMALL, **heads)
    torch.manual_seed(0)
    return unprior.Model(AutoModelForCausalLM.from_config(config).eval(), tokenizer)


def audit_time(title, model, entries):
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        flagged = audit(model, Glossary(tuple(entries)), out).summary["flagged"]
        seconds = time.perf_counter() - start
    each = f"{seconds / len(entries) * 1e3:.1f} ms a term"
    print(f"{title}: {len(entries):,} terms, {len(flagged)} flagged, {seconds:.1f} s, {each}")


def scaling(model, title, entries):
    audit_time(f"{title}, warming up", model, entries[:2])
    audit_time(title, model, entries)
    tenfold = [replace(each, term=prefix + each.term) for prefix in PREFIXES for each in entries]
    audit_time(title, model, {each.term.casefold(): each for each in tenfold}.values())


def contrast(model, glossary, rows, rounds):
    """The same prompts and definitions, and the same number of tokens, on both sides."""
    entries = glossary.entries[100 : 100 + rows]
    prompts = [f"Explain {entry.name} to a new colleague." for entry in entries]
    sampling = unprior.Sampling.preset("medium", min_p=0.02)

    def job(**strength):
        guide = glossary_guide(model, glossary, **strength)
        options = {"guide": guide, "min_tokens": 48, "max_tokens": 48, "seed": 0}
        return timed(lambda: unprior.generate(model, prompts, sampling, **options))

    times = race({"unprior": job(strength=0), "with the contrast": job()}, rounds)
    report(f"{rows} at a time, 48 tokens each", times, 48 * rows)


def main(terms: int = 633, real_terms: int = 24, rounds: int = 3, model: str = MODEL):
    """`terms` go to a small random model, once and tenfold; `real_terms` go to the real one."""
    loaded, glossary = unprior.load(model, dtype="float32"), read_glossary(GLOSSARY)
    for rows in (1, 16):
        contrast(loaded, glossary, rows, rounds)
    print()
    scaling(small_model(loaded), "small random model", glossary.entries[:terms])
    spread = glossary.entries[:: len(glossary.entries) // real_terms][:real_terms]
    audit_time(model, loaded, spread)


if __name__ == "__main__":
    cyclopts.run(main)
