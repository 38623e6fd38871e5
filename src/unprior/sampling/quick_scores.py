"""Scores from which transformers draws a token quickly, on a CPU.

Its draw is `multinomial(softmax(scores), num_samples=1)`, which there takes a random number for
every token of the vocabulary. Through torch's protocol for subclasses, that pair of calls gets our
draw, from the same distribution. Any other use gives plain tensors.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softmax

from unprior.sampling.draw import NO_TOKEN, gumbel_max, noise_width

NAMING_THE_CLASS = {Tensor.__deepcopy__, Tensor.__reduce_ex__, Tensor.__repr__}


def quick_scores(scores: Tensor) -> Tensor:
    return scores.as_subclass(_Scores) if scores.is_cpu else scores


class _Scores(Tensor):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in NAMING_THE_CLASS:
            args = args[0].as_subclass(Tensor), *args[1:]
        result = Tensor.__torch_function__(func, (), args, kwargs)
        return result.as_subclass(_Probabilities) if func is softmax else result


class _Probabilities(_Scores):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.multinomial and kwargs == {"num_samples": 1} and args[0].ndim == 2:
            rows, vocab = args[0].shape
            noise = torch.rand(rows, noise_width(vocab), device="cpu")
            if NO_TOKEN not in (tokens := gumbel_max(args[0].as_subclass(Tensor), noise)):
                return torch.tensor(tokens, device="cpu")[:, None]
        return super().__torch_function__(func, types, args, kwargs)
