"""Text made a token at a time is the tokenizer's own decoding of them all."""

from functools import cache

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast

import unprior
from unprior.engine.decoding.detokenizer import Detokenizer
from unprior.sampling.reasoning import STOPPED, UNDIVIDED, ReplySplitter
from unprior.sampling.vocabulary import Vocabulary

WORDS = ["<unk>", "<s>", "a", "▁a", "▁", "b", "▁ab", "ba", "\n"]


def built(words, decoder, **options):
    backend = Tokenizer(models.BPE({word: at for at, word in enumerate(words)}, [], **options))
    backend.decoder = decoder
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>")


@cache
def family(name):
    """A tokenizer, its vocabulary, and runs of tokens that each make whole characters."""
    if name == "bytes":
        tokenizer = tiny.tokenizer()
        texts = ["a", "b", " a", "\n", "é", "日本", "<s>", " cat"]
        runs = [tokenizer.encode(text, add_special_tokens=False) for text in texts]
    elif name == "sentencepiece":
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)])
        tokenizer = built([*WORDS, "<0xC3>", "<0xA9>"], decoder)
        runs = [*([token] for token in range(1, len(WORDS))), [len(WORDS), len(WORDS) + 1]]
    else:  # a token's space shows only once another follows
        words = ["<unk>", "<s>", "a</w>", "b", "a", "b</w>"]
        tokenizer = built(words, decoders.BPEDecoder(), end_of_word_suffix="</w>")
        runs = [[token] for token in range(1, len(words))]
    return tokenizer, Vocabulary(tokenizer), runs


def whole_characters(tokenizer, tokens):
    """The text of the longest start of `tokens` that does not end within a character."""
    for length in range(len(tokens), -1, -1):
        if "\ufffd" not in (text := tokenizer.decode(tokens[:length], skip_special_tokens=True)):
            return text


@pytest.mark.parametrize("name", ["bytes", "sentencepiece", "suffix"])
@given(st.data(), st.lists(st.text("ab \né", min_size=1, max_size=3), max_size=2), st.booleans())
def test_streamed_text_is_the_whole_text_up_to_its_first_stop(name, data, stops, with_table):
    tokenizer, vocabulary, runs = family(name)
    tokens = [t for run in data.draw(st.lists(st.sampled_from(runs), max_size=12)) for t in run]
    detokenizer, splitter = Detokenizer(vocabulary), ReplySplitter(UNDIVIDED, stops)
    shown = expected = ""
    for count, token in enumerate(tokens, 1):
        piece = vocabulary.pieces.get(token) if with_table else None
        shown += splitter.add(detokenizer.add(token, piece))
        expected = whole_characters(tokenizer, tokens[:count])
        if splitter.section is STOPPED:
            expected = expected[: min(expected.find(stop) for stop in stops if stop in expected)]
            break
        assert not any(stop in expected for stop in stops)
    assert shown + splitter.finish() == expected
    assert bool(vocabulary.pieces) == (name != "suffix")


@given(st.lists(st.sampled_from([b"a", b"\xc3", b"\xa9"]), max_size=9), st.booleans())
def test_a_bad_or_missing_byte_spoils_no_other_character(said, at_once):
    _, vocabulary, _ = family("sentencepiece")
    ids = {b"a": WORDS.index("a"), b"\xc3": len(WORDS), b"\xa9": len(WORDS) + 1}
    detokenizer, text = Detokenizer(vocabulary, [ids[b"\xc3"], ids[b"\xa9"]]), ""
    for byte in said:
        detokenizer.unread.append(ids[byte])
        text += "" if at_once else detokenizer.read()
    assert text + detokenizer.read(final=True) == b"".join(said).decode(errors="replace")


def test_a_large_batch_stops_where_single_samples_do():
    model = tiny.pair()[1]
    options = {"max_tokens": 20, "stop": ["e", "th"], "seed": 0, "chat": False}
    prompts = [f"{number} boats" for number in range(60)]
    together = unprior.generate(model, prompts, **options)
    assert together[::6] == [unprior.generate(model, p, **options)[0] for p in prompts[::6]]
