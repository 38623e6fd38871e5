"""The mechanism study on tiny models, against one hook and one plain forward pass a patch."""

import json
from dataclasses import replace
from weakref import ref

import pandas as pd
import pytest
import tiny
import torch
from transformers import RwkvConfig, RwkvForCausalLM

import unprior
from unprior import UsageError
from unprior.cli.main import main
from unprior.engine.intervention import Run
from unprior.runs.folder import read_rows
from unprior.stroop.mechanism.alignment import PromptedModel, counterparts, stretch
from unprior.stroop.mechanism.settings import PatchOptions
from unprior.stroop.mechanism.sites import GROUPS, ROLES, Point, stream_points
from unprior.stroop.mechanism.study import select, trace
from unprior.stroop.mechanism.sweep import sweep
from unprior.stroop.prompts import answers, render
from unprior.stroop.stimuli import Item, Stimuli, Style, load_stimuli
from unprior.stroop.trials import Trial

STYLE = Style("plain", "The {word} sat on {target}.\nThe {word} came {relation}")
NEUTRALS = ("the", "and", "on", "zq")  # in tokens: 1, 1, 1, 3
ITEMS = [
    Item("cat", "mat", "tide", NEUTRALS, "short", "with the"),
    Item("mat", "keeper", "cat", NEUTRALS, "short", "with the"),
    Item("tide", "stairs go", "mat", NEUTRALS, "short", "in"),
    Item("sat", "xy", "cat", NEUTRALS, "short", "in"),
    Item("jx", "cat", "zebra", NEUTRALS, "long", "with the"),
    Item("jx v", "tide", "cat", NEUTRALS, "long", "with the"),
    Item("qjxvz", "sat", "mat", NEUTRALS, "long", "in"),
    Item("q", "with", "cat", ("xyzzy", "qzqzq"), "long", "in"),
]
STIMULI = Stimuli(ITEMS, [STYLE])
PLAIN = PatchOptions(chat=False, from_layer=1)


def trial(item):
    return Trial(item, STYLE, 0, "")


def words(item, neutral=None):
    """A prompt's tokens and each role's positions, by the tokenizer's own offsets."""
    prompt = render(STYLE, item, neutral)
    encoded = tiny.tokenizer()(prompt.text, return_offsets_mapping=True)
    spans = {}
    for role in ROLES:
        start, end = getattr(prompt, role)
        offsets = enumerate(encoded["offset_mapping"])
        spans[role] = [at for at, (a, b) in offsets if a < end and b >= start]
    return encoded["input_ids"], spans


def hook(point, edit):
    """Passes the tiny Llama's stream at `point` to `edit`, which may change it in place."""
    block = tiny.pair()[0].model.layers[point.layer]
    if point.site == "resid_post":
        return block.register_forward_hook(lambda _, __, output: edit(output[0]))
    module = block if point.site == "resid_pre" else block.post_attention_layernorm
    return module.register_forward_pre_hook(lambda _, args: edit(args[0][0]))


def states(point, item, neutral):
    (tokens, spans), seen = words(item, neutral), []
    with hook(point, lambda stream: seen.append(stream.clone())):
        tiny.plain_logits(tiny.pair()[0], tokens, [])
    return {role: seen[0][span] for role, span in spans.items()}


def patched(point, item, values):
    """Both answers' logits, then their log-probabilities."""
    tokens, spans = words(item)

    def edit(stream):
        for role, given in values.items():
            stream[spans[role]] = given[stretch(range(len(given)), len(spans[role]))]

    sums = []
    for answer in answers(item):
        tail = tiny.tokenizer().encode(answer, add_special_tokens=False)
        with hook(point, edit):
            logits = tiny.plain_logits(tiny.pair()[0], tokens, tail[:-1])
        sums.append([x[range(len(tail)), tail].sum() for x in (logits, logits.log_softmax(1))])
    return torch.tensor(sums).T.flatten().tolist()


def close(expected):
    return pytest.approx(expected, abs=3e-4)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("mechanism")
    return out, trace(tiny.pair()[1], out, PLAIN, STIMULI)


def test_spans_are_stretched_so_that_their_ends_meet():
    assert stretch(range(4, 7), 3) == [4, 5, 6]
    assert stretch(range(4, 5), 3) == [4, 4, 4]
    assert stretch(range(4, 8), 2) == [5, 7]
    assert stretch(range(4, 6), 3) == [4, 5, 5]


def test_text_outside_the_words_is_aligned_with_itself():
    prompted = PromptedModel(tiny.pair()[1], None)
    corrupted, clean = (prompted.encode(trial(ITEMS[6]), word) for word in (None, "the"))
    assert len(clean.tokens) < len(corrupted.tokens)
    moved = [clean.tokens[at] for at in counterparts(clean, corrupted)]
    differing = [at for at, token in enumerate(corrupted.tokens) if token != moved[at]]
    assert differing == corrupted.positions(["subject", "query"])


def test_roles_are_found_in_a_chat_and_between_quotation_marks(smol):
    style = Style("quoted", 'We say "{target}" for "{word}".\nSo "{word}" is')
    item = Item("estoppel", "ice cream", "law", ("thing",))
    encoded = PromptedModel(smol, smol.render_chat).encode(Trial(item, style, 0, ""))
    found = [smol.tokenizer.decode([encoded.tokens[at] for at in encoded.spans[r]]) for r in ROLES]
    assert found == ["estoppel", "ice cream", "estoppel"]
    assert encoded.spans["query"].start > encoded.spans["subject"].stop


@pytest.mark.parametrize("index", [0, 2, 4, 6, 7])
def test_the_sweep_equals_one_hook_for_each_patch(finished, index):
    item, row = ITEMS[index], read_rows(finished[0] / "sweep.jsonl")[index]
    for at, point in enumerate(stream_points(tiny.pair()[1])):
        clean = states(point, item, row["neutral"])
        for group, roles in GROUPS.items():
            *_, target, distractor = patched(point, item, {role: clean[role] for role in roles})
            assert row["patched"][group][at] == close(target - distractor)


def test_clean_is_the_most_typical_neutral_of_the_word_s_length(finished):
    def margin(item, neutral=None):
        text = render(STYLE, item, neutral).text
        scores = (
            tiny.plain_score(tiny.pair()[0], tiny.tokenizer(), text, a) for a in answers(item)
        )
        return next(scores) - next(scores)

    rows = finished[1].trials.to_dict("records")
    for item, row in zip(ITEMS, rows, strict=True):
        margins = {neutral: margin(item, neutral) for neutral in item.neutrals}
        mean = sum(margins.values()) / len(margins)
        fitting = [word for word in margins if words(item, word)[1] == words(item)[1]]
        nearest = min(abs(margins[word] - mean) for word in fitting or margins)
        assert row["neutral"] in (fitting or margins)
        assert abs(row["clean"] - mean) == close(nearest)
        assert row["alignment"] == ("same length" if fitting else "by span")
        assert row["interference"] == close(mean - margin(item))
    assert finished[1].summary["aligned"] == {"same length": 5, "by span": 3}


def test_the_controls_equal_one_hook_for_each_patch(finished):
    out, study = finished
    point = Point(study.summary["site"]["site"], study.summary["site"]["layer"])
    rows = read_rows(out / "sweep.jsonl")
    known = {row["id"]: (item, row["neutral"]) for item, row in zip(ITEMS, rows, strict=True)}
    held_out = set(study.trials.query("held_out")["item"])
    checked = set()
    for row in read_rows(out / "controls.jsonl"):
        [key] = row["donors"]["matched"]
        item, neutral = known[key]
        own = states(point, item, neutral)
        assert row["corrupted"] == close(patched(point, item, {}))
        for name, donors in row["donors"].items():
            for donor, draw in dict(zip(donors, row["draws"][name], strict=True)).items():
                source = (item, donor) if name == "same_target" else known[donor]
                assert source[0].id in held_out
                assert (source == (item, neutral)) == (name == "matched")
                given = states(point, *source)
                values = given if name == "mismatch" else own | {"target": given["target"]}
                assert draw == close(patched(point, item, values))
                checked.add(name)
    assert checked == {"matched", "same_target", "swap", "mismatch"}


@pytest.mark.parametrize("name", ["llama", "gpt2", "olmo2", "gpt_neox", "lfm2"])
def test_at_the_embeddings_subject_and_query_recover_all_and_the_target_nothing(name):
    model = tiny.pair(name)[1]
    row = sweep(PromptedModel(model, model.render_chat), stream_points(model), trial(ITEMS[4]))
    assert abs(row["clean"] - row["corrupted"]) > 0.01
    assert row["patched"]["subject + query"][0] == close(row["clean"])
    assert row["patched"]["target"][0] == row["corrupted"]


@pytest.mark.filterwarnings("ignore:RwkvForCausalLM will generate slowly")
def test_resid_mid_is_patched_apart_only_where_positions_mix_after_it():
    points = stream_points(tiny.pair()[1])
    assert (len(points), len(set(points.values()))) == (7, 4)
    torch.manual_seed(0)
    config = RwkvConfig(vocab_size=tiny.VOCAB, hidden_size=32, num_hidden_layers=3, rescale_every=0)
    points = stream_points(unprior.Model(RwkvForCausalLM(config).eval(), tiny.tokenizer()))
    assert len(set(points.values())) == 7


def test_resid_post_is_the_next_resid_pre(finished):
    out, study = finished
    curves = pd.read_csv(out / "recovery.csv").query("filter == 'all' and group == 'triplet'")
    found = curves.set_index(["site", "layer"])["recovery"]
    assert len(found) == 3 * 3
    rows = study.trials
    for layer in range(3):
        point = Point("resid_post", layer)
        results = (
            patched(point, item, states(point, item, neutral))
            for item, neutral in zip(ITEMS, rows["neutral"], strict=True)
        )
        gain = sum(target - distractor for *_, target, distractor in results) - rows.corrupted.sum()
        assert found[point] == pytest.approx(gain / (rows.clean - rows.corrupted).sum(), abs=2e-3)
    assert found["resid_post"].tolist()[:-1] == found["resid_pre"].tolist()[1:]


def test_an_interrupted_run_resumes_and_a_named_example_adds_its_maps(finished, tmp_path):
    def stop_at(last):
        def progress(done, _):
            if done == last:
                raise KeyboardInterrupt

        return progress

    model, seen = tiny.pair()[1], []
    for last in (3, 10):  # in the sweep, then in the controls
        with pytest.raises(KeyboardInterrupt):
            trace(model, tmp_path, PLAIN, STIMULI, stop_at(last))
    named = PLAIN.model_copy(update={"example": "cat"})
    study = trace(model, tmp_path, named, STIMULI, lambda *counts: seen.append(counts))
    assert list(dict.fromkeys(seen)) == [(done, 13) for done in (8, 10, 11, 12, 13)]
    for name in ("sweep.jsonl", "controls.jsonl", "summary.json", "recovery.csv"):
        assert (tmp_path / name).read_text() == (finished[0] / name).read_text()
    with pytest.raises(UsageError, match="seed is 0 there and 1 here"):
        trace(model, tmp_path, PLAIN.model_copy(update={"seed": 1}), STIMULI)

    [maps] = read_rows(tmp_path / "maps.jsonl")
    assert "Layer by head, for “cat”" in [plot.title for plot in study.report.plots]
    assert maps["tokens"][:3] == [" cat", " sat", " on"]
    prompts = [render(STYLE, ITEMS[0], word).text for word in (maps["neutral"], None)]
    by_position, by_head = (
        unprior.patch(model, *prompts, *answers(ITEMS[0]), site).margins
        for site in ("resid_pre", "head")
    )
    shown = len(maps["tokens"])
    torch.testing.assert_close(torch.tensor(maps["by_position"]), by_position[:, -shown:])
    torch.testing.assert_close(torch.tensor(maps["by_head"]), by_head)


def test_no_run_outlives_its_trial(tmp_path, monkeypatch):
    made, alive = [], []

    def watched(*arguments):
        made.append(ref(run := Run(*arguments)))
        return run

    monkeypatch.setattr("unprior.stroop.mechanism.alignment.Run", watched)
    trace(tiny.pair()[1], tmp_path, PLAIN, STIMULI, lambda *_: alive.extend(r() for r in made))
    assert set(alive) == {None}


def test_missing_sites_and_items_left_out_are_reported(tmp_path):
    too_long = replace(ITEMS[0], word="zq" * 600)
    stimuli = Stimuli([*ITEMS[:4], too_long], [STYLE])
    study = trace(tiny.pair("gpt_neox")[1], tmp_path, stimuli=stimuli)
    assert set(study.curves["site"]) == {"resid_pre", "resid_post"}
    [left_out] = study.summary["left_out"]
    assert left_out["item"] == too_long.id
    page = (tmp_path / "report.html").read_text()
    assert "no resid_mid in 3 of its layers" in page
    assert "context holds 2,048" in page


def test_a_model_that_ignores_the_word_is_flagged(tmp_path):
    built = tiny.network("lfm2")
    torch.nn.init.zeros_(built.lm_head.weight)
    study = trace(unprior.Model(built, tiny.tokenizer()), tmp_path, stimuli=STIMULI)
    assert "within rounding noise" in study.report.finding
    assert study.curves["recovery"].isna().all()
    assert "A grey layer has no attention heads" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "template", "message"),
    [
        ("t5", STYLE.template, "causal model"),
        ("llama", "t{word}{target} {word} is", "share a token"),
    ],
)
def test_a_refused_model_or_style_leaves_the_folder_free(tmp_path, name, template, message):
    items = [Item("h", "e", distractor, ("x",)) for distractor in "abcd"]
    with pytest.raises(UsageError, match=message):
        trace(tiny.pair(name)[1], tmp_path, stimuli=Stimuli(items, [Style("tight", template)]))
    assert not (tmp_path / "run.json").exists()


@pytest.mark.parametrize(
    ("options", "items", "styles"),
    [
        ({}, 32, ["glossary"]),
        ({"only_family": "domain"}, 32, ["glossary"]),
        ({"all": True}, 208, ["glossary", "game", "contract", "manual"]),
        ({"all": True, "only_style": "manual"}, 208, ["manual"]),
        ({"per_family": 9, "only_family": "domain"}, 9, ["glossary"]),
    ],
)
def test_what_is_selected(options, items, styles):
    stimuli = select(PatchOptions(**options), load_stimuli(PatchOptions(**options)))
    assert (len(stimuli.items), [style.name for style in stimuli.styles]) == (items, styles)


def test_the_command_prints_tables_or_the_summary(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tiny.network("gpt2").save_pretrained("base")
    tiny.tokenizer(bos=False, chat=False).save_pretrained("base")
    command = ["stroop", "patch", "-m", "base", "--per-family", "1", "--neutrals", "2"]
    command += ["--only-style", "game", "glossary"]
    assert main(command) == 0
    assert "R, subject + query" in capsys.readouterr().out
    assert main([*command, "--example", "dentist", "--json"]) == 0
    [folder] = (tmp_path / "runs").iterdir()
    summary = json.loads(capsys.readouterr().out)
    assert summary == json.loads((folder / "summary.json").read_text())
    assert (summary["chat"], list(summary["by_style"])) == (False, ["glossary", "game"])
    trials = pd.read_csv(folder / "trials.csv")
    assert (len(trials), trials["held_out"].sum()) == (8, 4)
    assert "dentist" not in set(trials["word"])
    assert "Layer by position, for “dentist”" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--example xyzzy", "no item has the word 'xyzzy'"),
        ("--only-family domain --per-family 3", "needs 4 items"),
        ("--seed -1", "seed"),
    ],
)
def test_mistakes_are_named_before_a_model_loads(tmp_path, capsys, arguments, message):
    command = ["stroop", "patch", "-m", str(tmp_path / "absent"), "--out", str(tmp_path / "run")]
    assert main([*command, *arguments.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
