"""The pause in code, against cases worked by hand and against a CommonMark parser."""

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from unprior import Sampling
from unprior.sampling.chain import Sampler, choose
from unprior.sampling.fences import Fences
from unprior.sampling.protection import Protection

PROTECTION = Protection(tiny.tokenizer(), eos_ids=[1])


def encode(text):
    return tiny.tokenizer().encode(text, add_special_tokens=False)


def in_code(text):
    """The verdict, which must be the same whether the text comes whole or token by token."""
    tokens, fences = encode(text), Fences()
    for end in range(len(tokens) + 1):
        verdict = fences.open_after(tokens[:end], PROTECTION.vocabulary)
    assert verdict == Fences().open_after(tokens, PROTECTION.vocabulary)
    return verdict


@pytest.mark.parametrize(
    "text",
    [
        "```",
        "Here:\n```py",
        "~~~ a`b\nx",
        "```\nx\n``",
        "````md\n```\nx\n```\n",
        "```\n~~~\n",
        "```\n``` no\n",
        "```\n    ```\n",
        "```\n> ```\n",
        "```\r\nx\r\n",
        "1. Run:\n\n   ```sh\n   ls",
        "- a\n    - b\n\n      ```\n      x",
        "- ```\n  x",
        "-\ta\n\t```\n",
        "1. Run:\n   ```\nls\n",
        "> ```\n> x",
        "```\na\n```\nand\n```\n",
    ],
)
def test_inside(text):
    assert in_code(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "`x",
        "``x",
        "Use ``` to open",
        "```x``` is inline",
        "~~struck~~",
        "Text\n\n    ```\n",
        "```\nx\n```\n",
        "```\nx\n`````  \r\n",
        "- ```\n  x\n  ```\n",
        "1. Run:\n   ```\nls\n   ```\n",
        "> ```\n> x\n> ```\n> ",
        "> ```\n> x\n\nText",
        "<turn>user\n```\nx</s><turn>assistant\n",
    ],
)
def test_outside(text):
    assert not in_code(text)


LINES = [
    "```",
    "````",
    "~~~",
    "```py",
    "``` a`",
    "~~~~ `",
    "  ```",
    "    ```",
    "``",
    "a ```",
    "",
    "a",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(LINES), max_size=8), st.sampled_from(["", "> ", "1. "]))
def test_it_agrees_with_commonmark(lines, container):
    rest = "   " if container == "1. " else container
    text = f"{container}start\n" + "".join(f"{rest}{line}\n" for line in lines) + f"{rest}HERE"
    blocks = MarkdownIt("commonmark").parse(text)
    assert in_code(text) == any(b.type == "fence" and "HERE" in b.content for b in blocks)


@pytest.mark.parametrize(
    ("prompt", "continued", "pause", "acts"),
    [
        ("```\n", True, True, False),
        ("```\n", True, False, True),
        ("```\n", False, True, True),
        ("```\nx\n```\n", True, True, True),
    ],
)
def test_xtc_rests_in_a_block_that_the_sample_continues(prompt, continued, pause, acts):
    likelier, other = encode("x") + encode("y")
    logits = torch.full((1, tiny.VOCAB), -torch.inf)
    logits[0, [likelier, other]] = torch.tensor([0.6, 0.4]).log()
    sampling = Sampling(temperature=0, xtc_probability=1, xtc_pause_in_code=pause)
    sampler = Sampler(sampling, np.random.default_rng(0))
    sampler.begin(encode(prompt), continued)
    assert choose(logits, [sampler], PROTECTION) == [other if acts else likelier]
