"""Runs in the peers' environment: loads one peer, then does the job on each line of input."""

import json
import sys
import time

import torch


def openvino(model):
    import openvino_genai as genai
    from openvino import Tensor

    pipelines = {}

    def generate(rows, n, tokens, properties):
        if (key := str(properties)) not in pipelines:
            scheduler = genai.SchedulerConfig()
            scheduler.cache_size, scheduler.max_num_batched_tokens = 1, 512
            pipelines[key] = genai.ContinuousBatchingPipeline(model, scheduler, "CPU", properties)
        sampling = {"do_sample": True, "top_k": 50, "num_return_sequences": n}
        config = genai.GenerationConfig(max_new_tokens=tokens, ignore_eos=True, **sampling)
        inputs = [Tensor(torch.tensor([row]).numpy()) for row in rows]
        results = pipelines[key].generate(inputs, [config] * len(rows))
        lengths = [len(ids) for result in results for ids in result.m_generation_ids]
        assert lengths == [tokens] * (n * len(rows)), lengths

    return generate


def lm_eval(model):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    harness = HFLM(model, dtype="float32", batch_size=32, device="cpu")

    def scores(pairs):
        requests = [Instance("loglikelihood", {}, tuple(pair), 0) for pair in pairs]
        return [score for score, _ in harness.loglikelihood(requests, disable_tqdm=True)]

    return scores


def transformer_lens(model):
    from transformer_lens.model_bridge import TransformerBridge
    from transformer_lens.patching import get_act_patch_resid_pre

    network = TransformerBridge.boot_transformers(model, device="cpu")

    def grid(clean, corrupted, answers):
        donor, tokens = (network.to_tokens(text, prepend_bos=False) for text in (clean, corrupted))
        target, distractor = map(network.to_single_token, answers)

        def margin(logits):
            return logits[0, -1, target] - logits[0, -1, distractor]

        _, cache = network.run_with_cache(donor)
        return get_act_patch_resid_pre(network, tokens, cache, margin).tolist()

    return grid


def nnsight(model):
    """One trace for each layer, with a row for each position and logits at the last one only."""
    from nnsight import TransformersModel

    network = TransformersModel(model, task="text-generation", device_map="cpu", dispatch=True)
    blocks = network.transformer.h
    encode = network.tokenizer.encode

    def grid(clean, corrupted, answers):
        donor, tokens = (torch.tensor([encode(text)]) for text in (clean, corrupted))
        [target], [distractor] = map(encode, answers)
        cells = torch.arange(tokens.shape[1])
        with network.trace(donor, logits_to_keep=1):
            states = torch.stack([block.input[0] for block in blocks]).save()
        rows = []
        for block, donated in zip(blocks, states, strict=True):
            with network.trace(tokens.repeat(len(cells), 1), logits_to_keep=1, use_cache=False):
                block.input[cells, cells] = donated
                logits = network.output.logits[:, -1].save()
            rows.append((logits[:, target] - logits[:, distractor]).tolist())
        return rows

    return grid


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr  # peers print as they please
    torch.set_grad_enabled(False)
    job = globals()[sys.argv[1]](sys.argv[2])
    for line in sys.stdin:
        start = time.perf_counter()
        result = job(**json.loads(line))
        print(json.dumps([time.perf_counter() - start, result]), file=replies, flush=True)
