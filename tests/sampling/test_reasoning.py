"""A reply divides in one way, however its text arrives."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unprior.sampling.reasoning import ReplyFormat, ReplySplitter, split_reply

PARTS = ["<think>", "</think>", "<", "</", "think>", "\n", " ", "a", "b"]
THOUGHT = re.compile(r"\s{0,8}<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)


@given(st.lists(st.sampled_from(PARTS), max_size=10), st.integers(1, 9))
def test_pieces_of_any_size_divide_as_a_pattern_divides_the_whole(parts, size):
    rest, thoughts = (text := "".join(parts)), []
    while found := THOUGHT.match(rest):
        rest, thoughts = rest[found.end() :], [*thoughts, found[1]]
    if thoughts and "<think>".startswith(rest):
        rest = ""  # cut off in what may be another mark
    splitter = ReplySplitter(ReplyFormat())
    pieces = [splitter.add(text[at : at + size]) for at in range(0, len(text), size)]
    assert "".join(pieces) + splitter.finish() == rest
    assert "".join(splitter.reasoning) == "".join(thoughts).strip()


@pytest.mark.parametrize(
    ("whole", "text", "reasoning", "unanswered"),
    [
        (" A boat.", " A boat.", "", False),
        ("Write <think> and </think>.", "Write <think> and </think>.", "", False),
        ("<think>\nWell, short.\n</think>\n\nA boat.", "A boat.", "Well, short.", False),
        ("Well, short.\n</think>\n\nA boat.", "A boat.", "Well, short.", False),
        ("Well.</think>A boat.", "A boat.", "Well.", False),
        ("End with `</think>`.", "End with `</think>`.", "", False),
        ("Write </think> to end.", "Write </think> to end.", "", False),
        ("<think>Well, sh", "", "Well, sh", True),
        ("[THINK]Well[/THINK]A boat.", "A boat.", "Well", False),
        ("<|channel>thought\nWell<channel|>A boat.", "A boat.", "Well", False),
        (
            "<|channel|>analysis<|message|>Well<|end|>"
            "<|start|>assistant<|channel|>final<|message|>A boat.",
            "A boat.",
            "Well",
            False,
        ),
    ],
)
def test_a_whole_reply_divides_without_its_prompt(whole, text, reasoning, unanswered):
    assert split_reply(whole) == (text, reasoning, unanswered)
