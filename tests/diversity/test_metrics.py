import itertools
import json
import math
import re
import zlib
from statistics import fmean

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from unprior import UsageError
from unprior.cli.main import main
from unprior.client.requests import SampledText
from unprior.diversity.measuring import measure
from unprior.diversity.metrics import bleu, embedding
from unprior.diversity.metrics.lexical import (
    distinct_2_at_equal_length,
    sample_metrics,
    text_metrics,
)
from unprior.diversity.metrics.meanings import partition
from unprior.diversity.metrics.words import ngrams, words_of
from unprior.diversity.settings import EMBEDDER
from unprior.diversity.sweeping.plan import BUNDLED
from unprior.diversity.sweeping.tasks import Task, read_tasks
from unprior.runs.folder import read_rows
from unprior.runs.tables import read_table

SAMPLES = st.lists(st.lists(st.sampled_from("abcd"), max_size=12), min_size=2, max_size=5)


def sacrebleu_mean(samples):
    oracle = BLEU(tokenize="none", smooth_method="exp", effective_order=True)
    pairs = itertools.permutations(map(" ".join, samples), 2)
    return fmean(oracle.sentence_score(one, [other]).score / 100 for one, other in pairs)


def self_bleu(samples):
    return bleu.self_bleu(ngrams(samples, bleu.ORDER), len(samples))


@given(SAMPLES)
def test_self_bleu_is_sacrebleus(samples):
    assert self_bleu(samples) == pytest.approx(sacrebleu_mean(samples), abs=1e-12)


def test_self_bleu_in_blocks(monkeypatch):
    monkeypatch.setattr(bleu, "PAIRS_IN_MEMORY", 20)
    samples = np.random.default_rng(0).choice(list("abcdef"), (9, 30)).tolist()
    assert self_bleu(samples) == pytest.approx(sacrebleu_mean(samples))


@given(SAMPLES)
def test_counts_are_those_of_plain_sets(samples):
    def grams(words, n):
        return [tuple(words[at : at + n]) for at in range(len(words) - n + 1)]

    found = text_metrics([" ".join(sample) for sample in samples])
    for n in (1, 2, 3):
        pooled = [gram for sample in samples for gram in grams(sample, n)]
        expected = len(set(pooled)) / len(pooled) if pooled else math.nan
        assert found[f"distinct_{n}"] == pytest.approx(expected, nan_ok=True)
    rates = [1 - len(set(each)) / len(each) for s in samples if (each := grams(s, 3))]
    expected = fmean(rates) if rates else math.nan
    assert found["repeat_trigram_rate"] == pytest.approx(expected, nan_ok=True)


def test_metrics_worked_by_hand():
    texts = ["The cat, the cat, the CAT!", "the dog"]
    found = text_metrics(texts)
    assert (found["distinct_2"], found["repeat_trigram_rate"], found["words"]) == (0.5, 0.5, 4)
    assert found["compression_ratio"] == 34 / len(zlib.compress("\n".join(texts).encode(), 9))


def test_diagnostics_pool_their_steps():
    counts = [(10, 4, 2, 1.0), (30, 4, 2, 2.0)]
    names = ("steps", "could_act", "acted", "mass_removed")
    found = sample_metrics(
        [SampledText("", "stop", xtc=dict(zip(names, c, strict=True))) for c in counts]
    )
    assert [found[f"xtc_{name}"] for name in names[1:]] == [0.2, 0.1, 0.75]


def test_words():
    text = "Don't stop—Ünï_cöde, Привет 3.5 m² ❤️"
    assert words_of(text) == re.findall(r"\w+", text.lower())
    assert words_of("猫がiPhoneを見た。") == ["猫", "が", "iphone", "を", "見", "た"]
    assert words_of("हिन्दी भाषा") == ["हिन्दी", "भाषा"]
    assert words_of("cafe\u0301") == ["café"]


def test_brevity_gains_nothing_at_equal_length():
    long = [" ".join(row) for row in np.random.default_rng(0).choice(list("abcdefgh"), (4, 80))]
    short = [text[:20] for text in long]
    assert text_metrics(short)["distinct_2"] > 2 * text_metrics(long)["distinct_2"]
    ours, theirs = distinct_2_at_equal_length(short, long)
    assert ours == theirs


def test_embedding_distance_is_the_mean_over_pairs(tmp_path):
    texts = ["A cat sleeps.", "The kitten is asleep.", "Interest rates rose."]
    vectors = embedding.load_embedder(EMBEDDER).encode(texts, normalize_embeddings=True)
    expected = fmean(1 - one @ other for one, other in itertools.combinations(vectors, 2))
    groups = {"three": [*texts, " "], "one": texts[:1], "alike": texts[:1] * 2}
    assert distances(groups, tmp_path) == [
        pytest.approx(expected, abs=1e-5),
        None,
        pytest.approx(0, abs=1e-5),
    ]


def distances(groups, out, **options):
    measure(groups, out, embedding=True, **options)
    return [row["embedding_distance"] for row in read_rows(out / "embeddings.jsonl")]


# Model-written: a sleeping cat, interest rates, rain tomorrow and a football match.
UNRELATED = {
    "English": "The cat sleeps on the sofa.|The bank raised interest rates."
    "|It will rain tomorrow.|Our team won the football match.",
    "Thai": "แมวนอนหลับบนโซฟา|ธนาคารขึ้นอัตราดอกเบี้ย|พรุ่งนี้ฝนจะตก|ทีมของเราชนะการแข่งขันฟุตบอล",
    "Japanese": "猫がソファで寝ている。|銀行が金利を引き上げた。"
    "|明日は雨が降る。|私たちのチームはサッカーの試合に勝った。",
    "Russian": "Кошка спит на диване.|Банк повысил процентные ставки."
    "|Завтра будет дождь.|Наша команда выиграла футбольный матч.",
}


def test_embedding_distance_is_the_same_in_translation(tmp_path):
    english, *others = distances({k: v.split("|") for k, v in UNRELATED.items()}, tmp_path)
    assert english > 0.9 and others == pytest.approx([english] * 3, abs=0.06)


@pytest.mark.parametrize(
    ("prompt", "texts", "classes"),
    [
        ("Name a flower.", "Lily|The flower is a rose.| |**Lilies**|A flower.", [0, 1, None, 0, 2]),
        ("Name a river.", "Danube|Rhine|The river Danube", [0, 1, 0]),
        ("Pick a number, or a face.", "42|47|seven|42.|:)|:(", [0, 1, 2, 0, 3, 4]),
        (
            "Tell me a story.",
            "Once upon a time a greedy king took every candle in the land to his castle."
            "|Once upon a time a clever fox tricked a sleepy bear out of his honey."
            "|There was a greedy king who had all the candles of his realm carried to his palace.",
            [0, 1, 0],
        ),
        *(("", f"{each}|{each.split('|')[0]}", [0, 1, 2, 3, 0]) for each in UNRELATED.values()),
    ],
)
def test_texts_are_partitioned_by_meaning(prompt, texts, classes):
    assert partition(prompt, texts.split("|")) == classes


def test_an_embedder_that_lacks_a_script_gives_it_no_distance():
    english_only = "sentence-transformers/all-MiniLM-L6-v2"
    result = measure(UNRELATED["Thai"].split("|"), embedding=True, embedder=english_only)
    assert math.isnan(result.summary["embedding_distance"].mean)
    assert result.summary["distinct_meanings"].mean == 4  # told apart by their words
    assert "lacks their script: 1" in result.report.notes[-1]


def test_many_texts_of_one_prompt_are_saved_and_counted_in_parts(tmp_path, monkeypatch):
    texts = {"the": [f"the cat {'sat ' * n}" for n in range(11)]}
    how = {"model": tiny.pair()[1], "embedding": True}
    whole = measure(texts, **how).summary
    monkeypatch.setattr("unprior.client.sampling.BATCH_SAMPLES", 8)
    seen = []

    def interrupt(done, total):
        seen.append((done, total))
        if done == 37:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measure(texts, tmp_path, progress=interrupt, **how)
    assert sorted(set(seen)) == [(n, 44) for n in (0, 11, 22, 24, 26, 28, 30, 32, 33, 35, 37)]
    assert [row["count"] for row in read_rows(tmp_path / "likelihood.jsonl")] == [2, 2]
    parts = measure(texts, tmp_path, **how).summary
    for metric in ("logprob", "embedding_distance", "distinct_meanings"):
        assert parts[metric].mean == pytest.approx(whole[metric].mean, abs=1e-5)


def measured(tmp_path, capsys, table, *flags):
    (tmp_path / "texts.csv").write_text(table)
    status = main(
        ["diversity", "measure", str(tmp_path / "texts.csv"), f"--out={tmp_path}/out", *flags]
    )
    return status, capsys.readouterr()


def test_measure_command(tmp_path, capsys):
    table = "Prompt;Text\np;a b a b a\np;a b c\nq;x y z\nq;x y z\nr;\n"
    found = json.loads(measured(tmp_path, capsys, table, "--json")[1].out)
    assert found["distinct_2"] == {"mean": 0.5, "low": 0.5, "high": 0.5}
    assert found["repeat_trigram_rate"]["mean"] == pytest.approx(1 / 12)
    first = sacrebleu_mean([list("ababa"), list("abc")])
    assert found["self_bleu_4"] == pytest.approx({"mean": (first + 1) / 2, "low": first, "high": 1})
    assert (found["empty_texts"], found["prompts_with_one_text"]) == (1, 1)


def test_measure_keeps_conditions_apart(tmp_path, capsys):
    rows = [("new", "a b c"), ("NEW", "d e f"), ("Baseline", "a b c"), ("Baseline", "a b c")]
    table = "condition,text,prompt\n" + "".join(
        f"{c},{t},p{p}\n" for p in range(6) for c, t in rows
    )
    found = json.loads(measured(tmp_path, capsys, table, "--json")[1].out)
    change = found["conditions"]["new"]["change"]["distinct_2"]
    assert (change["relative"]["mean"], change["p"]) == (1, 2 / 2**6)
    status, printed = measured(tmp_path, capsys, table, "--baseline=old")
    assert status == 2 and "--baseline, choose from new  Baseline" in printed.err


def test_measure_gives_likelihood(tmp_path):
    network, model = tiny.pair()
    prompt = model.tokenizer.encode(
        model.render_chat([{"role": "user", "content": "the"}]), add_special_tokens=False
    )
    reply = model.tokenizer.encode("the cat sat", add_special_tokens=False)
    logprobs = tiny.plain_logits(network, prompt, reply[:-1]).log_softmax(-1)
    texts = {"a": ["a dog", "a tree"], "mute": [""], "the": ["the cat sat", ""]}
    measure(texts, tmp_path, model=model)
    _, mute, found = (row["logprob"] for row in read_rows(tmp_path / "likelihood.jsonl"))
    assert mute is None
    assert found == pytest.approx(logprobs[range(len(reply)), reply].mean().item(), abs=1e-4)


def test_measure_refuses_too_many_texts(tmp_path):
    with pytest.raises(UsageError, match="over 5,000 texts"):
        measure({"p": ["a"] * 5001}, tmp_path)


ADD = {"defines": "add(a, b)"}
AGE = {"json": {"name": "Amara", "age": 34}}


@pytest.mark.parametrize(
    ("checks", "reply", "passes"),
    [
        ({"contains": ("Rome",), "max_words": 3}, "It is rome.", True),
        ({"contains": ("Rome",), "max_words": 3}, "It is surely Rome.", False),
        ({"contains": ("cat",)}, "A catalogue", False),
        ({"omits": ("cat",)}, "A cat.", False),
        ({"omits": ("cat",)}, "", False),
        ({"starts": "Dear Maria", "ends": "thank you"}, '"Dear Maria, thank you!"', True),
        ({"starts": "Dear Maria"}, "Here it is: Dear Maria", False),
        ({"ends": "thank you"}, "Thank you, Maria", False),
        ({"items": 2}, "1. a\n2) b", True),
        ({"items": 2}, "- a\n- b\n- c", False),
        ({"max_words": 1}, "<think>Let me see.</think> Cold", True),
        (AGE, 'Here:\n```json\n{"name": "amara", "age": "34"}\n```', True),
        (AGE, '{"name": "Amara", "age": 43}', False),
        (AGE, '{"name": "Amara", "age": 34,}', False),
        (AGE, '{"a":' * 100_000, False),
        (
            ADD,
            "Sure:\n```python\nimport math\ndef add(x, y):\n    return math.fsum([x, y])\n```",
            True,
        ),
        (ADD, "def add(a, b):\n    return sum(n for n in (a, b))", True),
        (ADD, "def add(a, b):\n    return a + c", False),
        (ADD, "def add(a, b)\n    return a + b", False),
        (ADD, "def add(a):\n    return a", False),
        (ADD, "def add(a, b):\n    print(a + b)", False),
        (ADD, "(" * 100_000, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_checks(checks, reply, passes):
    assert Task("", **checks).passes(reply) is passes


def test_code_is_never_run_and_may_be_cut_off(tmp_path):
    reply = (
        f"```\nopen({str(tmp_path / 'ran')!r}, 'w')\ndef add(a, b):\n    return a + b\nprint(add("
    )
    assert Task("", **ADD).passes(reply, cut_off=True)
    assert not Task("", **ADD).passes(reply)
    assert not (tmp_path / "ran").exists()


def test_bundled_prompts_and_tasks():
    rows = read_table(BUNDLED / "prompts.csv", ["genre", "prompt"])
    assert [len({row[column] for row in rows}) for column in ("genre", "prompt")] == [12, 24]
    tasks = read_tasks(BUNDLED / "tasks.jsonl")
    assert [task.kind for task in tasks] == ["instruction"] * 16 + ["json"] * 16 + ["code"] * 16
    assert not any(task.passes("purple monkey") for task in tasks)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("prompt,kind\nHi,chat", "has no check"),
        ("prompt,max_words\nHi,few", "whole number"),
        ("prompt,json\nHi,[1]", "not a JSON object"),
        ("prompt,defines\nHi,add", "not a signature"),
        ("prompt,contains\nHi,!", "holds no word"),
        ("prompt,contains\nHi,a\nHi,b", "repeats a prompt"),
    ],
)
def test_bad_tasks(tmp_path, table, message):
    (tmp_path / "tasks.csv").write_text(table)
    with pytest.raises(UsageError, match=message):
        read_tasks(tmp_path / "tasks.csv")
