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

    def donated(prompts):
        names = [f"blocks.{layer}.attn.hook_z" for layer in range(network.cfg.n_layers)]
        _, cache = network.run_with_cache(encode(prompts), names_filter=names, return_type=None)
        return {name: cache[name] for name in names}

    def heads(pairs, cells):
        clean, corrupted, *answers = zip(*pairs, strict=True)
        given, found = list(donated(clean).items()), []
        for layer, head in cells:
            name, states = given[layer]

            def put(own, hook, head=head, states=states):
                own[:, :, head] = states[:, :, head]
                return own

            logits = network.run_with_hooks(encode(corrupted), fwd_hooks=[(name, put)])
            found.append(_margins(logits, *map(encode, answers)).mean().item())
        return found

    def attribution(pairs):
        clean, corrupted, *answers = zip(*pairs, strict=True)
        given, own = donated(clean), []

        def keep(states, hook):
            own.append(states.requires_grad_())
            return states

        with torch.enable_grad():
            logits = network.run_with_hooks(encode(corrupted), fwd_hooks=[(x, keep) for x in given])
            margin = _margins(logits, *map(encode, answers)).mean()
            gradients = torch.autograd.grad(margin, own)
        return _estimates(margin, given.values(), own, gradients, network.cfg.n_heads)

    def activations(prompts, layers):
        names = [f"blocks.{layer}.hook_resid_post" for layer in range(layers)]
        _, cache = network.run_with_cache(encode(prompts), names_filter=names, stop_at_layer=layers)
        return _sample(torch.stack([cache[name] for name in names], 1))

    def steering(prompts, layer, vector, tokens):
        added = torch.tensor(vector)
        with network.hooks([(f"blocks.{layer}.hook_resid_post", lambda x, hook: x + added)]):
            options = {"do_sample": False, "stop_at_eos": False, "verbose": False}
            return network.generate(encode(prompts), tokens, **options)[:, -tokens:].tolist()

    def encode(texts):
        return network.to_tokens(list(texts), prepend_bos=False)

    network.requires_grad_(False)
    return _by_name(grid, heads, attribution, activations, steering)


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

    def batch(texts):
        return torch.tensor([*map(encode, texts)])

    def donated(prompts):
        with network.trace(batch(prompts), use_cache=False) as tracer:
            states = torch.stack([block.attn.c_proj.input for block in blocks]).save()
            tracer.stop()
        return states

    def heads(pairs, cells):
        clean, corrupted, *answers = zip(*pairs, strict=True)
        given, found = donated(clean), []
        size = given.shape[-1] // network.config.n_head
        for layer, head in cells:
            part = slice(head * size, (head + 1) * size)
            with network.trace(batch(corrupted), logits_to_keep=1, use_cache=False):
                blocks[layer].attn.c_proj.input[..., part] = given[layer][..., part]
                logits = network.output.logits.save()
            found.append(_margins(logits, *map(batch, answers)).mean().item())
        return found

    def attribution(pairs):
        clean, corrupted, *answers = zip(*pairs, strict=True)
        given, own = donated(clean), []
        with torch.enable_grad():
            with network.trace(batch(corrupted), logits_to_keep=1, use_cache=False):
                for block in blocks:
                    own.append(block.attn.c_proj.input.requires_grad_())
                logits = network.output.logits.save()
            margin = _margins(logits, *map(batch, answers)).mean()
            gradients = torch.autograd.grad(margin, own)
        return _estimates(margin, given, own, gradients, network.config.n_head)

    def activations(prompts, layers):
        with network.trace(batch(prompts), use_cache=False) as tracer:
            states = torch.stack([blocks[layer].output for layer in range(layers)], 1).save()
            tracer.stop()
        return _sample(states)

    def steering(prompts, layer, vector, tokens):
        added, lengths = torch.tensor(vector), {"max_new_tokens": tokens, "min_new_tokens": tokens}
        with network.generate(batch(prompts), do_sample=False, **lengths) as tracer:
            for _ in tracer.iter[:tokens]:
                blocks[layer].output[:] += added
            ids = tracer.result.save()
        return ids[:, -tokens:].tolist()

    network.requires_grad_(False)
    return _by_name(grid, heads, attribution, activations, steering)


def _by_name(*tasks):
    named = {task.__name__: task for task in tasks}
    return lambda task, **job: named[task](**job)


def _margins(logits, targets, distractors):
    return logits[:, -1].gather(1, targets) - logits[:, -1].gather(1, distractors)


def _estimates(margin, given, own, gradients, heads):
    """[layer, head], from each layer's activations [pair, position, ...]."""
    products = ((x - y) * z for x, y, z in zip(given, own, gradients, strict=True))
    return [(margin + each.sum((0, 1)).view(heads, -1).sum(1)).tolist() for each in products]


def _sample(states):
    """A few numbers of [prompt, layer, position, width], to compare."""
    return states[:, -1, -1, 0].tolist()


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr  # peers print as they please
    torch.set_grad_enabled(False)
    job = globals()[sys.argv[1]](sys.argv[2])
    for line in sys.stdin:
        start = time.perf_counter()
        result = job(**json.loads(line))
        print(json.dumps([time.perf_counter() - start, result]), file=replies, flush=True)
