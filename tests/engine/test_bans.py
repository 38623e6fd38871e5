import json
import re
from itertools import accumulate

import chat_models
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import unprior
from unprior import Sampling, UsageError
from unprior.engine import Batched, Contrast
from unprior.engine.decoding import scheduler, steered
from unprior.sampling.bans import Bans

GREEDY = Sampling(temperature=0)
# The tiny model mostly writes stray bytes. This keeps it to words, in many tokenisations.
LETTERS = {
    token: 30.0
    for token in range(tiny.VOCAB)
    if re.fullmatch("[ ATacehst]+", tiny.tokenizer().decode([token]))
}
WORDY = Sampling(
    logit_bias=LETTERS, xtc_probability=0.5, dry_multiplier=0.5, repetition_penalty=1.1
)
BANS = ["ta", "e t", "HE C", "ss", re.compile(r"\bc\w\b")]
FOUND = re.compile(r"ta|e t|he c|ss|\bc\w\b", re.IGNORECASE)


def samples(model=None, sampling=WORDY, **options):
    options = {"n": 6, "max_tokens": 16, "seed": 0} | options
    return unprior.generate(model or tiny.pair()[1], "The cat", sampling, **options)[0]


@settings(max_examples=60, deadline=None)
@given(st.lists(st.text("abA", min_size=1, max_size=4), min_size=1), st.text("aBb ", max_size=9))
def test_the_search_agrees_with_brute_force(phrases, text):
    rests = [text[at:].lower() for at in range(len(text) + 1)]
    phrases_lower = [phrase.lower() for phrase in phrases]
    whole = [at for at, rest in enumerate(rests) if rest.startswith(tuple(phrases_lower))]
    begun = [at for at, rest in enumerate(rests) if any(p.startswith(rest) for p in phrases_lower)]
    assert Bans(phrases).find(text, 0, final=False) == ((whole or begun)[0], bool(whole))


@pytest.mark.parametrize(
    ("text", "final", "found"),
    [
        *[("a Cat", False, (2, False)), ("a Cat", True, (2, True)), ("a cat.", False, (2, True))],
        *[("a cats", False, (6, False)), ("It\u2019s", False, (0, True))],
    ],
)
def test_a_pattern_waits_for_what_follows(text, final, found):
    assert Bans([r"regex:\bcat\b", "it's"]).find(text, 0, final) == found


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from(["a", "ab", "a b", "b.a"]), min_size=1), st.text("aB .", max_size=8)
)
def test_whole_words_match_as_a_pattern_would_however_the_text_grows(words, text):
    bans, start = Bans([f"word:{word}" for word in words]), 0
    for end in range(len(text) + 1):
        start, matched = bans.find(text[:end], start, final=end == len(text))
        if matched:
            break
    found = [re.search(rf"\b{re.escape(word)}\b", text, re.IGNORECASE) for word in words]
    assert matched == any(found)
    assert not matched or start in [each.start() for each in found if each]


@settings(max_examples=100, deadline=None)
@given(
    st.sampled_from(
        [("word:a", r"\ba\b"), (r"regex:\ba\b", r"\ba\b"), ("na", "na"), ("\né", "\né")]
    ),
    st.text("an é\n\\", max_size=6),
)
def test_in_json_a_ban_is_matched_on_what_the_escapes_stand_for(ban, value):
    bans, text, start = Bans(ban[:1]), json.dumps(value), 0
    for end in range(len(text) + 1):
        start, matched = bans.find_in_json(text[:end], start, final=end == len(text))
        if matched:
            break
    found = re.search(ban[1], value)
    assert matched == bool(found)
    assert not matched or start == len(json.dumps(value[: found.start()])) - 1


def test_a_word_after_a_line_break_in_json_is_banned():
    options = {"json_schema": {"enum": ["Hi.\ncat", "Hi.\ndog"]}, "max_tokens": 16, "n": 8}
    free, banned = (samples(ban=ban, **options) for ban in ([], [r"regex:\bcat\b"]))
    assert {json.loads(done.text) for done in free} == {"Hi.\ncat", "Hi.\ndog"}
    assert {json.loads(done.text) for done in banned} == {"Hi.\ndog"}


@pytest.mark.parametrize("name", ["llama", "lfm2", "t5"])
def test_a_rewind_matches_backtracking_over_plain_passes(name):
    network, model = tiny.pair(name)
    tokenizer, sampling = tiny.tokenizer(), Sampling(temperature=0, logit_bias=LETTERS)
    [free] = samples(model, sampling, n=1, max_tokens=8, chat=False)
    phrase = tokenizer.decode(free.token_ids[2:4]).lower()
    prompt, chosen, blocked = tokenizer.encode("The cat"), [], {}
    while len(chosen) < 8:
        logits = tiny.plain_logits(network, prompt, chosen)[-1]
        allowed = set(LETTERS) - blocked.get(tuple(chosen), set())
        chosen.append(max(allowed, key=lambda token: logits[token]))
        if (at := tokenizer.decode(chosen).lower().find(phrase)) >= 0:
            ends = accumulate(len(tokenizer.decode([token])) for token in chosen)
            first = next(number for number, end in enumerate(ends) if end > at)
            blocked.setdefault(tuple(chosen[:first]), set()).add(chosen[first])
            del chosen[first:]
    [done] = samples(model, sampling, n=1, max_tokens=8, chat=False, ban=phrase, logprobs=0)
    assert done.token_ids == chosen != free.token_ids
    expected = tiny.plain_logits(network, prompt, chosen[:-1]).log_softmax(1)[range(8), chosen]
    assert [each.logprob for each in done.logprobs] == pytest.approx(expected.tolist(), abs=1e-4)


def test_a_stream_gives_the_same_text_and_never_a_banned_one():
    bans = [*BANS, *(f"cat {number}" for number in range(5000))]
    assert sum(bool(FOUND.search(done.text)) for done in samples()) > 3
    whole, shown = samples(ban=bans, stop="hh"), [""] * 6
    options = {"n": 6, "max_tokens": 16, "seed": 0, "ban": bans, "stop": "hh"}
    updates = list(unprior.stream(tiny.pair()[1], "The cat", WORDY, **options))
    for update in updates:
        shown[update.sample] += update.text
    assert shown == [done.text for done in whole]
    assert len(updates) > 20
    assert not any(FOUND.search(text) or "hh" in text for text in shown)
    assert samples(ban=bans, stop="hh", n=1) == whole[:1]


def test_a_ban_that_is_never_met_changes_nothing():
    options = {"explain": True, "logprobs": 1, "sampling": Sampling(xtc_probability=1)}
    assert samples(ban="the zebra", **options) == samples(**options)


def test_a_step_that_runs_out_of_memory_is_repeated_alike(monkeypatch):
    expected, calls, wait = samples(ban=BANS), iter(range(1000)), scheduler.wait_for

    def failing(device):
        if next(calls) in (3, 9):
            raise torch.OutOfMemoryError
        wait(device)

    monkeypatch.setattr(scheduler, "wait_for", failing)
    assert samples(ban=BANS) == expected


def test_reasoning_may_hold_what_the_answer_may_not(monkeypatch):
    model, thought = chat_models.model("qwen3"), "<think>a cat</think>\n\n"
    chat_models.script(monkeypatch, model, thought + "cat", thought + "boat")
    options = {"ban": "cat", "thinking": True}
    updates = list(unprior.stream(model, "Hi", GREEDY, **options))
    assert "".join(update.reasoning for update in updates) == "a cat"
    assert "".join(update.text for update in updates) == updates[-1].completion.text == "boat"


def test_a_character_of_several_tokens_is_taken_back_whole(monkeypatch):
    model = tiny.pair()[1]
    chat_models.script(monkeypatch, model, "a \u732b!", "a dog")
    assert samples(model, GREEDY, n=1, ban="\u732b")[0].text == "a dog"


def test_a_sample_with_no_way_on_ends_and_says_so(monkeypatch):
    monkeypatch.setattr(steered, "REWINDS", 10)
    [done] = samples(n=1, ban=re.compile(".", re.DOTALL), min_tokens=4, max_tokens=4)
    assert (done.text, done.finish_reason) == ("", "content_filter")


class Contrasting:
    def contexts(self, prompt, encode):
        return [encode(prompt), encode("A boat")]

    def mix(self):
        return Batched(Contrast(weight=0.5, plausibility=0))


def test_a_guide_is_rewound_unless_it_keeps_state():
    assert any(FOUND.search(done.text) for done in samples(guide=Contrasting()))
    assert not any(FOUND.search(done.text) for done in samples(guide=Contrasting(), ban=BANS))
    with pytest.raises(UsageError, match="keeps state"):
        samples(guide=chat_models.Dictation(tiny.pair()[1], "a"), ban="a")


@pytest.mark.parametrize("ban", ["", "regex:(", "regex:a*", "a" * 1001, ["regex:a"] * 257, [1]])
def test_a_bad_ban_is_refused(ban):
    with pytest.raises(UsageError, match=r"^ban"):
        samples(ban=ban)
