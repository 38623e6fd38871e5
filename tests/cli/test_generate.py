import csv
import io
import json
import re
import sys
from functools import partial

import chat_models
import pandas as pd
import pytest
import tiny

import unprior
from unprior.cli.common import inert
from unprior.cli.main import main
from unprior.diversity.conditions import parse_conditions
from unprior.diversity.generating import generate_rows

DEFAULT = unprior.Sampling(min_p=0.02)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    tiny.pair("gpt2")[0].save_pretrained(path)
    tiny.tokenizer().save_pretrained(path)
    return path


@pytest.fixture
def run(folder, capsys):
    def generate(*arguments):
        fixed = ["-m", str(folder), "--device", "cpu", "--seed", "3", "--max-tokens", "12"]
        assert main(["generate", *map(str, arguments), *fixed]) == 0
        return capsys.readouterr()

    return generate


def library(prompts, sampling=DEFAULT, **options):
    options.setdefault("distinct", sampling is DEFAULT and options.get("n", 1) > 1)
    results = unprior.generate(
        tiny.pair("gpt2")[1], prompts, sampling, seed=3, max_tokens=12, **options
    )
    return [[completion.text for completion in completions] for completions in results]


def texts(output):
    return [[c["text"] for c in result["completions"]] for result in json.loads(output)["results"]]


def test_one_sample_is_its_text_and_the_rest_goes_to_standard_error(run):
    output = run("The cat")
    assert output.out == library("The cat")[0][0] + "\n"
    assert "--max-tokens 12" in output.err
    assert "--seed 3" in output.err


def test_several_samples_are_numbered(run):
    [[first, second]] = library("The cat", n=2)
    assert run("The cat", "-n", 2).out == f"[1] {first}\n\n[2] {second}\n\n"


def test_a_file_of_prompts_as_json(run, tmp_path):
    file = tmp_path / "prompts.csv"
    file.write_text("id;Prompt\n1;The cat\n\n2;None\n")
    output = run("--prompts", file, "--json", "-n", 2, "--no-chat").out
    assert texts(output) == library(["The cat", "None"], n=2, chat=False)
    assert unprior.Sampling(**json.loads(output)["sampling"]) == DEFAULT


@pytest.mark.parametrize(
    ("flags", "distinct", "xtc"),
    [
        ("-n 2", True, 0),
        ("-n 65", False, 0),
        ("-n 2 --explain", False, 0.5),
        ("--xtc-threshold 0.2", False, 0.5),
    ],
)
def test_the_default_is_distinct_unless_xtc_is_asked_about(run, flags, distinct, xtc):
    used = json.loads(run("The cat", "--json", *flags.split()).out)
    assert (used.get("distinct", False), used["sampling"]["xtc_probability"]) == (distinct, xtc)


def test_standard_input_is_one_prompt(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("A café\nboat\n".encode())))
    assert texts(run("--json").out) == library("A café\nboat")


CHAT = [{"role": "system", "content": "A boat"}, {"role": "user", "content": "The cat"}]


@pytest.mark.parametrize(
    ("piped", "arguments", "prompts"),
    [
        ('{"prompt": "The cat"}\n{"prompt": "A boat"}\n', [], ["The cat", "A boat"]),
        ("id,prompt\n1,The cat\n2,A boat\n", [], ["The cat", "A boat"]),
        (json.dumps({"messages": CHAT}), [], [CHAT]),
        ("The cat\nA boat\n", ["--prompts", "-"], ["The cat", "A boat"]),
        ('{"prompt": "The cat"}\n', ["-"], ['{"prompt": "The cat"}']),
    ],
)
def test_a_table_on_standard_input_is_its_prompts(run, monkeypatch, piped, arguments, prompts):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
    assert texts(run("--json", *arguments).out) == library(prompts)


def test_conversations_in_parquet_go_into_a_run_folder(run, tmp_path):
    pd.DataFrame({"messages": [CHAT, CHAT[1:]]}).to_parquet(file := tmp_path / "chats.parquet")
    [[first], [second]] = library([CHAT, "The cat"])
    shown = run("--prompts", file, "--out", tmp_path / "run").out
    assert shown == f"> system: A boat\nuser: The cat\n\n{first}\n\n> The cat\n\n{second}\n\n"


@pytest.mark.parametrize("n", ["1", "2"])
def test_thinking_stays_off_standard_output(monkeypatch, capsys, n):
    model = chat_models.model("qwen3_5_think")
    monkeypatch.setattr("unprior.cli.common.ModelOptions.load", lambda *_, **__: model)
    assert main(["generate", "Hi", "--thinking", "--max-tokens=4", "--seed=0", "-n", n]) == 0
    output = capsys.readouterr()
    [[sample]] = unprior.generate(model, "Hi", DEFAULT, thinking=True, max_tokens=4, seed=0)
    assert not re.sub(r"\[\d\]", "", output.out).strip()
    assert inert(sample.reasoning) in output.err and "while thinking, with no answer" in output.err


def test_options_override_the_preset(run):
    arguments = ["--preset", "hot", "--xtc-probability", 1, "--min-p", 0, "--stop", r"\n"]
    document = json.loads(run("The cat", "--json", *arguments).out)
    expected = unprior.Sampling(temperature=1.3, xtc_threshold=0.05, xtc_probability=1)
    assert (unprior.Sampling(**document["sampling"]), document["stop"]) == (expected, ["\n"])


def test_adaptive_p_counts_on_the_presets_min_p(run, capsys):
    used = json.loads(run("The cat", "--json", "--adaptive-target", 0.5).out)["sampling"]
    assert (used["adaptive_target"], used["min_p"]) == (0.5, 0.02)
    assert main(["generate", "The cat", "--preset", "off", "--adaptive-target", "0.5"]) == 2
    assert "add min_p" in capsys.readouterr().err


def test_explain_marks_each_token_and_lists_what_it_replaced(run):
    arguments = ["The cat", "--explain", "--preset", "strong", "--xtc-threshold", 0.01]
    [sample] = json.loads(run(*arguments, "--json").out)["results"][0]["completions"]
    shown = run(*arguments).out
    assert shown.count("⟦") == len(sample["interventions"]) > 0
    assert shown.replace("⟦", "").replace("⟧", "").startswith(sample["text"])
    assert repr(sample["interventions"][0]["excluded"][0][0]) in shown


def test_a_conversation_carries_its_turns_until_it_starts_afresh(run, monkeypatch):
    typed = io.StringIO("The cat\nA boat\n/new\nThe cat\n")
    typed.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", typed)
    [[first]] = library("The cat")
    turns = [("user", "The cat"), ("assistant", first), ("user", "A boat")]
    [[second]] = library([[{"role": role, "content": content} for role, content in turns]])
    assert run().out == f"\n> {first}\n\n> {second}\n\n> \n> {first}\n\n> \n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hi"], "cannot load the model"),
        ([" "], "the prompt is empty"),
        (["hi", "--top-p", "2"], "top_p should be less than or equal to 1"),
        (["hi", "--xtc-threshold", "0"], "threshold of 0"),
        (["hi", "-n", "many"], "n should be a valid integer"),
        (["two", "words"], "quotation marks"),
        (["- a list"], "after --"),
        (["hi", "--preset", "mild"], "unknown preset 'mild'"),
        (["hi", "--colour"], "--colour"),
        (["--prompts", "absent.txt"], "no such file"),
        (["hi", "--prompts", "absent.txt"], "not both"),
    ],
)
def test_a_mistake_is_one_line_before_any_model_loads(arguments, message, tmp_path, capsys):
    assert main(["generate", *arguments, "-m", str(tmp_path / "absent")]) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err


def test_a_prompt_past_the_context_is_refused_before_any_output(folder, capsys):
    assert main(["generate", tiny.CORPUS * 40, "--json", "-m", str(folder)]) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert "context holds 1,024" in output.err


def test_a_terminal_gets_no_escape_codes_from_a_model():
    assert inert("a\x1b[2Jb\n\tc\r") == "a\ufffd[2Jb\n\tc\ufffd"


@pytest.fixture
def prompts(tmp_path, monkeypatch):
    monkeypatch.setattr("unprior.client.sampling.BATCH_SAMPLES", 4)
    (file := tmp_path / "prompts.txt").write_text("The cat\n=A boat\nThe cat\n")
    return file


@pytest.mark.parametrize("form", [[], ["--json", "--logprobs", 1], ["--explain", "--no-chat"]])
def test_a_run_folder_changes_nothing_that_is_printed(run, prompts, tmp_path, form):
    arguments = ["--prompts", prompts, "-n", 2, "--xtc-threshold", 0.01, *form]
    plain, kept = run(*arguments).out, run(*arguments, "--out", tmp_path / "run").out
    assert re.sub(r"(\.\d\d)\d+", r"\1", kept) == re.sub(r"(\.\d\d)\d+", r"\1", plain)
    assert run(*arguments, "--out", tmp_path / "run").out == kept


def test_a_run_with_no_seed_resumes_with_its_own(folder, prompts, tmp_path, capsys):
    out = tmp_path / "run"
    command = ["generate", f"--prompts={prompts}", f"--out={out}", f"--model={folder}", "--json"]
    command += ["-n", "2", "--max-tokens", "12"]
    assert main(command) == 0
    whole = capsys.readouterr().out
    rows = out / "completions.jsonl"
    rows.write_text(rows.read_text().splitlines(keepends=True)[0])
    assert main(command) == 0
    assert capsys.readouterr().out == whole

    first, second, again = texts(whole)
    assert first != again  # the same prompt, in another batch
    with (out / "samples.csv").open(encoding="utf-8", newline="") as file:
        samples = list(csv.DictReader(file))
    assert [row["prompt"] for row in samples[::2]] == ["The cat", "'=A boat", "The cat"]
    assert all(map(str.endswith, [row["text"] for row in samples], first + second + again))
    assert json.loads((out / "summary.json").read_text())["samples"] == 6

    assert main([*command, "--seed", "-1"]) == 2
    output = capsys.readouterr()
    assert (output.out, "holds another run (seed is" in output.err) == ("", True)


def test_one_prompts_many_samples_are_saved_and_counted_in_parts(run, tmp_path, monkeypatch):
    monkeypatch.setattr("unprior.client.sampling.BATCH_SAMPLES", 8)
    arguments = ["The cat", "-n", 11, "--no-distinct", "--json", "--out", tmp_path / "run"]
    assert texts(run(*arguments).out) == library("The cat", n=11, distinct=False)
    rows = tmp_path / "run/completions.jsonl"
    lines = rows.read_text().splitlines(keepends=True)
    assert [len(json.loads(line)["completions"]) for line in lines] == [2, 2, 2, 2, 2, 1]
    rows.write_text("".join(lines[:3]))
    assert texts(run(*arguments).out) == library("The cat", n=11, distinct=False)
    assert pd.read_csv(tmp_path / "run/samples.csv")["sample"].tolist() == [*range(1, 12)]

    seen = []
    how = {"n": 11, "max_tokens": 2, "progress": lambda *count: seen.append(count)}
    list(generate_rows(tiny.pair("gpt2")[1], pd.DataFrame({"prompt": ["The cat"]}), **how))
    assert seen == [(done, 11) for done in (0, 2, 4, 6, 8, 10, 11)]


@pytest.mark.parametrize(
    "label", ["off", "medium", "hot", "strong,no_pause", "temperature=1.1", "ρ=0.25,τ=0.2"]
)
def test_a_label_means_one_setting_everywhere(run, label):
    printed = json.loads(run("The cat", "--json", "--preset", label).out)["sampling"]
    [swept] = parse_conditions([label]).values()
    assert unprior.Sampling(**printed) == unprior.Sampling.preset(label) == swept.sampling


def test_a_run_begun_when_presets_had_min_p_resumes_with_it(run, tmp_path):
    arguments = ["The cat", "--json", "--out", tmp_path, "--preset"]
    before = run(*arguments, "hot,min_p=0.02").out
    manifest = json.loads((tmp_path / "run.json").read_text())
    del manifest["settings"]["presets_version"]  # as 0.1.0 wrote it
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    assert run(*arguments, "hot").out == before


def test_a_long_prompt_is_refused_by_its_number_before_any_batch(folder, prompts, capsys):
    prompts.write_text("The cat\n" * 9 + "The keeper " * 900)
    out = prompts.parent / "run"
    assert main(["generate", f"--prompts={prompts}", f"--out={out}", f"--model={folder}"]) == 2
    output = capsys.readouterr()
    assert (output.out, "prompt 10 has" in output.err) == ("", True)
    assert not (out / "run.json").exists()


def test_a_run_folder_records_its_glossary(folder, prompts, tmp_path, capsys):
    out, glossary = tmp_path / "run", tmp_path / "terms.txt"
    glossary.write_text("cat: a shovel\nCat: a pet")
    plain = ["generate", f"--prompts={prompts}", f"--out={out}", f"--model={folder}"]
    plain += ["--max-tokens", "2"]
    guided = [*plain, f"--glossary={glossary}"]
    assert main([*guided, "--glossary-strength", "2"]) == 0
    assert "entries skipped: 1. To see why: unprior audit" in capsys.readouterr().err
    assert json.loads((out / "summary.json").read_text())["settings"]["glossary_strength"] == 2
    assert "glossary_strength" in (out / "report.html").read_text("utf-8")

    glossary.write_text("cat: a spade")
    for command in (plain, guided):
        assert main(command) == 2
        assert re.search("glossary_hash is .*glossary_strength is 2.0", capsys.readouterr().err)


def test_a_run_folder_takes_no_guide_that_it_could_not_tell_from_another(tmp_path):
    model = tiny.pair("gpt2")[1]
    guide = partial(unprior.glossary_guide, glossary={"cat": "a shovel"})
    with pytest.raises(unprior.UsageError, match="give `guidance`"):
        next(generate_rows(model, ["The cat"], tmp_path / "run", guide=guide))


def test_bans_and_a_schema_come_from_files_and_a_run_folder_resumes(run, tmp_path):
    schema = {"enum": ["ox", "cat", "dog", "hen"]}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    (tmp_path / "bans.txt").write_text("CAT\n\nregex:d.g\n")
    files = ["--json-schema", tmp_path / "schema.json", "--ban-file", tmp_path / "bans.txt"]
    command = ["A pet", "-n", 4, "--json", "--ban", "ox", *files, "--out", tmp_path / "run"]
    assert texts(run(*command).out) == texts(run(*command).out) == [['"hen"'] * 4]


def test_a_schema_file_that_is_not_json_is_refused_before_a_model_loads(tmp_path, capsys):
    (path := tmp_path / "schema.json").write_text("type: object")
    assert main(["generate", "A pet", "--json-schema", str(path), "-m", "nowhere/none"]) == 2
    assert "is not a JSON schema" in capsys.readouterr().err


def test_distinct_samples_stay_together_in_a_run_folder(run, tmp_path, monkeypatch):
    monkeypatch.setattr("unprior.client.sampling.BATCH_SAMPLES", 4)
    output = run(
        "What is it?",
        "-n",
        6,
        "--distinct",
        "--temperature",
        0,
        "--xtc-probability",
        0,
        "--out",
        tmp_path,
    )
    assert "Only 1 of 6 samples" in output.err
    assert "[6, a duplicate]" in output.out
    assert pd.read_csv(tmp_path / "samples.csv")["duplicate"].tolist() == [False, *[True] * 5]


def test_distinct_with_a_schema_and_a_folder_makes_a_data_set(run, tmp_path):
    (schema := tmp_path / "schema.json").write_text(json.dumps({"enum": ["ox", "cat"]}))
    output = run("A pet", "-n", 3, "--distinct", "--json-schema", schema, "--out", tmp_path / "run")
    assert sorted(pd.read_csv(tmp_path / "run/dataset.csv")["value"]) == ["cat", "ox"]
    assert "2 of the 3 rows wanted, from 16 samples" in output.err
    assert "14 were near-duplicates" in output.err
