import json
import pickle
import sys

import pandas as pd
import pytest
import tiny
import torch

import unprior
from unprior import Sampling, UsageError
from unprior.cli.main import main
from unprior.client.requests import SampleRequest
from unprior.client.sampling import draw
from unprior.diversity.comparing import compare
from unprior.diversity.conditions import parse_condition, parse_conditions
from unprior.diversity.measuring import measure
from unprior.diversity.settings import SweepOptions
from unprior.diversity.sweeping import sweep
from unprior.diversity.sweeping.plan import plan_sweep
from unprior.diversity.texts import read_texts
from unprior.runs.folder import read_rows
from unprior.sampling.settings import DEFAULT_PRESET, Preset

PROMPTS = ["the cat", "<script>a dog", "=a tree"]


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "prompts.txt").write_text("\n".join(PROMPTS))
    (folder / "tasks.csv").write_text("prompt,max_words\nthe sea,3\nthe sky,50\na hill,50\n")
    return SweepOptions(
        conditions=["strong,xtc_threshold=0.02", "strong,xtc_threshold=0.02,no_pause", "top_k=2"],
        prompts=folder / "prompts.txt",
        tasks=folder / "tasks.csv",
        n=3,
        max_tokens=16,
        task_tokens=6,
        confirm_samples=2,
        embedding=False,
    )


@pytest.fixture(scope="module")
def swept(options, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    return out, sweep(tiny.pair()[1], out, options)


def test_conditions():
    assert parse_condition(" Medium, Min-P = 0.02") == Preset(xtc_probability=0.5, min_p=0.02)
    assert parse_condition("strong,pause") == Preset(xtc_probability=1)
    assert parse_condition("Distinct,top-k=2") == Preset(distinct=True, top_k=2)
    with pytest.raises(UsageError, match="give generate distinct=True"):
        Sampling.preset("medium,distinct")
    assert list(parse_conditions(["presets,no_pause"]))[2] == "strong,no_pause"
    assert list(parse_conditions(["medium", "xtc_probability=0.5", "temperature=1.15"])) == [
        "medium",
        "temperature=1.15",
    ]


def test_the_default_plan_is_the_papers_with_the_rivals_and_our_default():
    plan = plan_sweep(SweepOptions())
    assert (len(plan.conditions), plan.match, len(plan.prompts)) == (23, "medium", 24)
    assert len(plan_sweep(SweepOptions(), old=True).conditions) == 20
    assert [name for name, each in plan.conditions.items() if not each.xtc_pause_in_code] == [
        "strong,no_pause"
    ]
    own = plan_sweep(SweepOptions(conditions="grid", probabilities=[0, 0.3], thresholds=[0.15]))
    assert list(own.conditions) == [
        "baseline",
        "xtc_probability=0.3,xtc_threshold=0.15",
        DEFAULT_PRESET,
    ]
    respelt = ",".join(reversed(DEFAULT_PRESET.split(",")))
    assert [*plan_sweep(SweepOptions(conditions=respelt)).conditions] == ["baseline", respelt]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--conditions", "medum"], "unknown preset 'medum'"),
        (["--conditions", "light,medium"], "put spaces between"),
        (["--conditions", "temperature=hot"], "temperature should be a valid number"),
        (["--conditions", "xtc_threshold=0.2"], "leaves XTC off"),
        (["--conditions", "adaptive_target=0.5"], "add min_p"),
        (["--probabilities", "2"], "xtc_probability should be"),
        (["--match", "top_k=5"], "one setting with XTC"),
        (["-n", "1"], "n should be"),
        (["--prompts", "absent.txt"], "no such file"),
    ],
)
def test_mistakes_are_caught_before_the_model_loads(tmp_path, capsys, flags, message):
    assert main(["diversity", "sweep", "-m", "no/model", f"--out={tmp_path}", *flags]) == 2
    assert message in capsys.readouterr().err


def test_samples_do_not_depend_on_their_batch():
    model = tiny.pair()[1]
    requests = [
        SampleRequest(p, s, 8, n=2)
        for p in ("a", "b", "a")
        for s in (Sampling(), Sampling(top_k=3))
    ]
    requests = pickle.loads(pickle.dumps(requests))
    assert draw(model, requests) == [draw(model, [request])[0] for request in requests]


def test_samples_and_likelihood_are_the_models_own(swept):
    network, model = tiny.pair()
    row = next(r for r in read_rows(swept[0] / "samples.jsonl") if r["condition"] == "top_k=2")
    [plain] = unprior.generate(model, row["prompt"], Sampling(top_k=2), n=3, max_tokens=16, seed=0)
    assert [each["text"] for each in row["samples"]] == [each.text for each in plain]
    prompt = model.prompt_tokenizer.conversation([{"role": "user", "content": row["prompt"]}])
    tokens = plain[0].token_ids
    logprobs = tiny.plain_logits(network, prompt, tokens[:-1]).log_softmax(-1)
    expected = logprobs[range(len(tokens)), tokens].mean().item()
    assert row["samples"][0]["logprob"] == pytest.approx(expected, abs=1e-4)


def test_summary_and_report(swept, tmp_path):
    out, result = swept
    results = result.summary["conditions"]
    strong = results["strong,xtc_threshold=0.02"]
    assert strong["xtc_acted"].mean == strong["xtc_could_act"].mean > 0
    assert results["baseline"]["xtc_acted"].mean == 0
    assert result.summary["matched"]["condition"] in results
    [pause] = result.summary["pauses"].values()
    assert pause["change"]["accuracy"]["p"] == 1  # no fences, so the same replies

    assert {text.condition for text in read_texts(out)} == set(results)
    again = measure(out, tmp_path).summary["conditions"]
    assert [each["distinct_2"].mean for each in again.values()] == pytest.approx(
        [each["distinct_2"].mean for each in results.values()]
    )
    page = (out / "report.html").read_text()
    assert "<svg" not in page  # three prompts can show no difference
    parts = ['class="finding"', "<pre>unprior generate", "(default)", "side by side"]
    assert sorted(parts, key=page.index) == parts
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert ",'=a tree," in (out / "prompts.csv").read_text()


def test_meanings_decide_and_the_folder_is_a_preset(tmp_path, capsys):
    """The model names one of eight fruits, and mostly the first, whatever it is asked."""
    fruits = ["Apple", "Mango", "Peach", "Lemon", "Grape", "Melon", "Cherry", "Papaya"]
    tokenizer = tiny.tokenizer.__wrapped__()
    tokenizer.add_tokens(fruits)
    ids = tokenizer.convert_tokens_to_ids(fruits)
    network = tiny.network("gpt2", vocab_size=len(tokenizer), tie_word_embeddings=False)
    with torch.no_grad():
        network.transformer.ln_f.weight.zero_()
        network.transformer.ln_f.bias.copy_(torch.eye(32)[0])
        network.lm_head.weight.fill_(-30)[ids, 0] = torch.tensor([4.0, *[0] * 7])
    for part in (network, tokenizer):
        part.save_pretrained(model := tmp_path / "model")
    result = sweep(
        model,
        out := tmp_path / "out",
        prompts=[f"Name a fruit for day {day}." for day in range(7)],
        tasks=pd.DataFrame({"prompt": [f"Say {n}." for n in range(6)], "max_words": 9}),
        conditions="temperature=0.1",
        **{"max_tokens": 2, "task_tokens": 1, "confirm_samples": 12},
    )
    found = {
        name: each["distinct_meanings"].mean for name, each in result.summary["conditions"].items()
    }
    assert found["temperature=0.1"] == 1 <= found["baseline"] < 3 < found[DEFAULT_PRESET]
    assert result.report.finding.startswith(f"Use {DEFAULT_PRESET}: 4 samples have ")
    assert result.report.command.endswith(f"--preset {DEFAULT_PRESET}")
    assert [plot.title for plot in result.report.plots] == [
        "Pareto front: variety against accuracy"
    ]

    arguments = ["generate", "Name a fruit.", f"-m={model}", "-n=4", "--max-tokens=1", "--json"]
    for flags, distinct in (([], True), (["--no-distinct"], False)):
        assert main([*arguments, f"--preset={out}", *flags]) == 0
        assert json.loads(capsys.readouterr().out).get("distinct", False) == distinct
    assert main([*arguments, f"--preset={model}"]) == 2
    assert "is not a run folder" in capsys.readouterr().err


def test_resumes_to_the_same_result(swept, options, tmp_path):
    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    model = tiny.pair()[1]
    with pytest.raises(KeyboardInterrupt):
        sweep(model, tmp_path, options, interrupt)
    with pytest.raises(UsageError, match="unfinished"):
        read_texts(tmp_path)
    with pytest.raises(UsageError, match="n is 3 there and 4 here"):
        sweep(model, tmp_path, options.model_copy(update={"n": 4}))
    sweep(model, tmp_path, options)
    assert read_texts(tmp_path) == read_texts(swept[0])


def test_without_the_embedding_library_the_error_names_the_way_round(
    options, monkeypatch, tmp_path
):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    wanted = options.model_copy(update={"embedding": True, "embedder": "not loaded yet"})
    with pytest.raises(UsageError, match=r"`embedding=False`, .* pip install"):
        sweep(tiny.pair()[1], tmp_path, wanted)


def test_compare(swept, options, tmp_path, capsys):
    first, result = swept
    other = options.model_copy(update={"conditions": ("top_k=2.0",), "seed": 1})
    second = sweep(tiny.pair()[1], tmp_path / "second", other)
    arguments = [str(first), str(tmp_path / "second"), f"--out={tmp_path}/both", "--json"]
    assert main(["diversity", "compare", *arguments]) == 0
    summary = json.loads(capsys.readouterr().out)
    gains = [
        each.summary["conditions"][name]["change"]["distinct_2_equal_length"]["difference"].mean
        for each, name in ((result, "top_k=2"), (second, "top_k=2.0"))
    ]
    [gap] = summary["gain_minus_first"]["top_k=2"].values()
    assert gap["difference"]["mean"] == pytest.approx(gains[1] - gains[0])
    assert summary["differences"] == []
    with pytest.raises(UsageError, match="two or more"):
        compare([first, first], tmp_path / "same")
