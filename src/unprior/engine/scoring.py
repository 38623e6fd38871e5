"""`score`: how likely a model finds given continuations."""

from array import array
from collections.abc import Callable, Iterable, Iterator

from unprior.engine.model import Model, checked_model
from unprior.engine.text import checked_pairs, shared_length
from unprior.engine.token_scoring import Scored, score_tokens
from unprior.errors import UsageError

TOKENIZED_TOGETHER = 256


def score(
    model: Model,
    pairs: Iterable[tuple[str, str]],
    *,
    chat_formatted: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[float]:
    """The summed log-probability of each continuation, given its prompt.

    The two are tokenised together, and a token that spans the join counts as continuation.
    `chat_formatted` says that the prompts come from `Model.render_chat`, and so need no BOS.
    """
    checked = checked_pairs(pairs, "(prompt, continuation)")
    return score_tokens(model, list(encode_pairs(model, checked, chat_formatted)), progress)


def encode_pairs(
    model: Model, pairs: list[tuple[str, str]], chat_formatted: bool
) -> Iterator[Scored]:
    checked_model(model)
    encode = model.encoder.bare if chat_formatted else model.encode_prompts
    for first in range(0, len(pairs), TOKENIZED_TOGETHER):
        chunk = pairs[first : first + TOKENIZED_TOGETHER]
        distinct = list({prompt for prompt, _ in chunk})
        tokens_of = dict(zip(distinct, encode(distinct), strict=True))
        if model.is_encoder_decoder:
            wholes = model.encoder.bare([continuation for _, continuation in chunk])
        else:
            wholes = encode([prompt + continuation for prompt, continuation in chunk])
        for number, ((text, _), whole) in enumerate(zip(chunk, wholes, strict=True), first + 1):
            yield _split(model, text, tokens_of[text], whole, f"pair {number}")


def _split(model: Model, text: str, prompt: list[int], whole: list[int], name: str) -> Scored:
    if model.is_encoder_decoder:
        continuation = whole
        model.room_after(max(len(prompt), len(continuation)), name)
    else:
        shared = shared_length(prompt, whole)
        prompt, continuation = whole[:shared], whole[shared:]
        if not prompt and not text.strip() and model.tokenizer.bos_token_id is not None:
            prompt = [model.tokenizer.bos_token_id]
        model.room_after(len(prompt) + len(continuation), name)
    if not continuation:
        raise UsageError(f"{name} has no continuation to score: give at least one token")
    if not prompt:
        raise UsageError(
            f"{name} has no whole token before its continuation, and no BOS token can stand in: "
            "give a longer prompt"
        )
    return Scored(array("i", prompt), array("i", continuation))
