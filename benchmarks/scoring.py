"""`score` on the Stroop prompts, beside padded batches as minicons runs them."""

from pathlib import Path

import cyclopts
import torch
from timing import race, report, timed
from workloads import MODEL, STROOP_DATA, plain_model, stroop_pairs

import unprior


def padded_scores(plain, tokenizer, pairs, batch_size=32):
    scores = []
    for first in range(0, len(pairs), batch_size):
        batch = pairs[first : first + batch_size]
        texts = [prompt + continuation for prompt, continuation in batch]
        inputs = tokenizer(texts, return_tensors="pt", padding=True, padding_side="right")
        logits = plain(**inputs.to(plain.device), use_cache=False).logits
        for row, (prompt, _) in enumerate(batch):
            start, end = len(tokenizer.encode(prompt)), int(inputs.attention_mask[row].sum())
            read = logits[row, start - 1 : end - 1].float().log_softmax(1)
            scores.append(read.gather(1, inputs.input_ids[row, start:end, None]).sum().item())
    return scores


def main(model_name: str = MODEL, data: Path = STROOP_DATA, items: int = 8, rounds: int = 5):
    model = unprior.load(model_name, dtype="float32")
    plain, pairs = plain_model(model), stroop_pairs(items, data)
    scores = {}
    rivals = {
        "unprior": timed(lambda: scores.update(ours=unprior.score(model, pairs))),
        "padded batches of 32": timed(
            lambda: scores.update(theirs=padded_scores(plain, model.tokenizer, pairs))
        ),
    }
    report(f"score, {len(pairs)} Stroop pairs", race(rivals, rounds))
    gap = (torch.tensor(scores["ours"]) - torch.tensor(scores["theirs"])).abs().max()
    print(f"  largest difference between the two: {gap:.1e}")


if __name__ == "__main__":
    cyclopts.run(main)
