"""Under a reasoning model's template, a cue stands where the answer starts."""

import chat_models
import pytest

from unprior.stroop.prompts import answer_cue, chat_of


@pytest.mark.parametrize(
    ("family", "ending"),
    [
        ("qwen3_5_think", "<think>\n\n</think>\n\nAnswer:"),
        ("deepseek_r1_distill", "<think>\n\n</think>\n\nAnswer:"),
        ("gptoss", "<|start|>assistant<|channel|>final<|message|>Answer:"),
    ],
)
def test_a_cue_is_outside_reasoning_and_headers(family, ending):
    assert answer_cue(chat_of(chat_models.model(family), wanted=True)).endswith(ending)
