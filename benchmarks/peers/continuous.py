"""transformers' `generate_batch`: continuous batching on a paged cache, with CUDA graphs."""

import copy

import transformers

from benchmarks.case import Peer, Skip
from benchmarks.peers.plain import UNFILTERED
from benchmarks.timing import clocked
from unprior.engine.runners.shared_copy import shared_copy


def continuous_peer(bench, model: str, prompts, n: int, tokens: int) -> Peer:
    """Its manager is kept, so that its cache and graphs are made before the first timed round."""
    on_gpu, key = bench.setup.device != "cpu", ("continuous", bench.toy)

    def generate(network):
        sampling = copy.deepcopy(network.generation_config)
        sampling.update(
            **UNFILTERED, max_new_tokens=tokens, num_return_sequences=n, eos_token_id=-1
        )
        room = (
            {"max_memory_percent": 0.25} if on_gpu else {"num_blocks": 64, "max_batch_tokens": 256}
        )
        batching = transformers.ContinuousBatchingConfig(use_cuda_graph=on_gpu, **room)
        inputs = bench.tokenizer(model)(prompts).input_ids
        done = network.generate_batch(inputs, sampling, batching, persistent_manager=True).values()
        if [len(each.generated_tokens) for each in done] != [tokens] * (n * len(prompts)):
            raise Skip("it failed, and has logged why")

    def start():
        network = shared_copy(bench.plain(model))  # it changes its model's attention
        bench.stack.callback(network.destroy_cached_continuous_batching_manager)
        generate(network)
        return network

    return Peer("generate_batch", lambda: clocked(generate, bench.kept(key, start))(), warm=False)
