import json
import math
import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
import tiny
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import unprior
from unprior.distill.questions import Question
from unprior.distill.settings import Training
from unprior.distill.student import Student, load_student
from unprior.distill.student_folder import StudentConfig, write_student
from unprior.distill.template import PromptTemplate
from unprior.distill.train import train
from unprior.distill.training import trainer
from unprior.distill.training.batching import (
    IGNORED,
    Collator,
    encode_example,
    grouped_by_length,
    shuffled_epochs,
)
from unprior.distill.training.dataset import Example, TrainingSet
from unprior.distill.training.job import encode_examples
from unprior.distill.training.loss import loss, token_counts

CHOICES = ("cat", "boat")
EXAMPLES = [
    Example(
        f"The {'tide ' * (n % 3)}{n}?",
        CHOICES,
        CHOICES[n % 2],
        id=str(n),
        factual=(f"A small {CHOICES[n % 2]}.",),
        counterfactual_answer=CHOICES[1 - n % 2],
        counterfactual=(f"A small {CHOICES[1 - n % 2]}.",),
    )
    for n in range(16)
]
QUICK = {"recipe": "0.1", "epochs": 3, "batch_size": 4, "precision": "float32", "validation": 0.25}


@pytest.fixture(scope="module", autouse=True)
def no_pages():
    """No test here reads a report, whose plot takes as long as the training."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unprior.runs.report.Report.html", lambda _: "")
        yield


def trained(models, out, name="llama", progress=None, device="cpu", copies=1, **options):
    options = Training(**QUICK | options)
    return train(
        TrainingSet(EXAMPLES * copies, None),
        out,
        str(models / name),
        options,
        device=device,
        progress=progress,
    )


def weights(result):
    return load_file(result.student / "model.safetensors")


def batch_of(name, examples, tags=False, label_loss=False):
    model = tiny.pair(name)[1]
    items = encode_examples(PromptTemplate(model, 512, tags), examples, label_loss)
    return items, Collator(1 if model.is_encoder_decoder else None)(items)


@pytest.mark.parametrize("tags", [False, True])
@pytest.mark.parametrize("name", ["llama", "t5"])
def test_what_is_visible_and_what_is_supervised(name, tags):
    _, batch = batch_of(name, EXAMPLES[:1], tags, label_loss=True)
    decode = tiny.tokenizer().decode
    factual, counter = ("[factual] ", "[counterfactual] ") if tags else ("", "")
    supervised = [decode(row[row != IGNORED]) for row in batch["targets"]]
    assert supervised == [
        f" {factual}A small cat. So the answer is cat</s>",
        " boat</s>",
        " cat</s>",
    ]

    source = f"<s>{counter}Question: The 0? Choices: (a) cat (b) boat"
    given = f" {counter}A small boat. So the answer is"
    seen = batch["decoder_input_ids" if name == "t5" else "input_ids"][1]
    first = int((batch["targets"][1] != IGNORED).nonzero()[0])
    if name == "t5":
        assert decode(batch["input_ids"][batch["source_rows"][1]]) == source
    assert decode(seen[: first + 1]) == ("</s>" if name == "t5" else source + "\nReply:") + given


@pytest.mark.parametrize("tags", [False, True])
@pytest.mark.parametrize("name", ["llama", "gemma2", "granite", "gpt2", "t5"])
@pytest.mark.parametrize(
    "shares", [{"factual": 1, "counterfactual": 1}, {"factual": 3, "counterfactual": 1, "none": 3}]
)
def test_the_loss_is_a_weighted_mean_of_token_means(name, tags, shares):
    network = tiny.pair(name)[0]
    items, batch = batch_of(name, EXAMPLES[:3], tags, label_loss="none" in shares)
    losses = {kind: [] for kind in shares}
    for each in (each for item in items for each in item):
        log_p = tiny.plain_logits(network, each.source, each.target[:-1]).log_softmax(1)
        losses[each.kind] += (-log_p[range(len(each.target)), each.target])[-each.supervised :]
    means = (shares[kind] * sum(values) / len(values) for kind, values in losses.items())
    expected = sum(means) / sum(shares.values())
    found = loss(network, batch, token_counts(items))
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)


def test_a_rationale_that_strays_from_the_direct_label_is_redrafted(monkeypatch):
    """With no rationale this student says cat, and otherwise what its rationale ends with."""
    drafts = {
        "Sound?": ["A cat", "Another cat"],
        "Astray?": ["A boat", "A cat " * 9 + "cat", "The first cat", "The second cat"],
        "Lost?": ["A boat", "B boat", "C boat", "D boat"],
        "Unsure?": ["A boat", "B boat", "C boat", "D boat"],
    }
    student = Student(tiny.pair("t5")[1], StudentConfig(False, CHOICES, redrafts=3))
    student._written = lambda tries: [drafts[each.question][n] for each, n in tries]
    decode = tiny.tokenizer().decode

    def score(item):
        said = "boat" if "boat" in decode(item.given) else "cat"
        chance = 0.4 if said == "cat" and "Unsure" in decode(item.prompt) else 0.9
        return math.log(chance if said in decode(item.continuation) else 0.1)

    monkeypatch.setattr("unprior.distill.template.score_tokens", lambda _, x: [*map(score, x)])
    replies = [(each.rationale, each.answer) for each in student.ask([*drafts])]
    assert replies == [("A cat", "cat"), ("The first cat", "cat"), ("", "cat"), ("A boat", "boat")]
    assert student.ask("Sound?", "A boat")[0].answer == "boat"


def test_a_guess_never_changes_the_choice(monkeypatch):
    template = PromptTemplate(tiny.pair("t5")[1], 512)
    prefixes = [template.prefix(each, []) for each in EXAMPLES[:2]]
    chances = {tuple(template.tokens("cat")): 0.45, tuple(template.tokens("boat")): 0.51}
    scored = []

    def score_tokens(_, items):
        scored.extend(items)
        return [math.log(chances[tuple(each.continuation)]) for each in items]

    monkeypatch.setattr("unprior.distill.template.score_tokens", score_tokens)
    assert template.choose(prefixes, ["cat", "boat"]) == ["boat", "boat"]
    assert len(scored) == 2 + 2


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_a_free_form_answer_is_the_greedy_reply_after_the_rationale(name):
    network, model = tiny.pair(name)
    template = PromptTemplate(model, 512, answer_tokens=3)
    prefix, tokens, chance = template.prefix(Question("Sum?", ()), template.tokens("A cat.")), [], 1
    for _ in range(3):
        best = tiny.plain_logits(network, prefix.source, prefix.lead + tokens)[-1].softmax(0).max(0)
        tokens, chance = [*tokens, best.indices.item()], chance * best.values.item()
    answer = " ".join(tiny.tokenizer().decode(tokens, skip_special_tokens=True).split())
    assert template.probabilities([prefix]) == [{answer: pytest.approx(chance, rel=1e-3)}]


def test_a_long_rationale_is_cut_and_its_answer_is_not():
    template = PromptTemplate(tiny.pair("t5")[1], 64)
    made = encode_example(template, EXAMPLES[0], "the tide " * 200, "boat", "factual")
    assert 60 < len(made.target) <= 64
    assert tiny.tokenizer().decode(made.target).endswith(" So the answer is boat</s>")
    with pytest.raises(unprior.UsageError, match="'0' does not fit in 64 tokens"):
        template.prefix(replace(EXAMPLES[0], question="the tide " * 200), [])


def test_choices_that_the_tokenizer_cannot_tell_apart_are_refused():
    model = unprior.Model(
        tiny.network("t5", vocab_size=32128), AutoTokenizer.from_pretrained("google/flan-t5-small")
    )
    with pytest.raises(unprior.UsageError, match="cannot tell '上海' from '北京'"):
        PromptTemplate(model).prefix(Question("Which?", ("上海", "北京")), [])


def test_a_control_token_s_name_stays_text():
    template = PromptTemplate(tiny.pair()[1], 512)
    made = encode_example(
        template, replace(EXAMPLES[0], question="</s>?"), "</s>", "cat", "factual"
    )
    assert [*made.source, *made.target].count(template.eos) == 1


def test_grouping_keeps_every_item_and_pads_less():
    examples = [replace(EXAMPLES[n % 16], factual=("cat " * (n * 7 % 40 + 1),)) for n in range(203)]
    items = shuffled_epochs(batch_of("t5", examples)[0], 2, seed=0)
    grouped = grouped_by_length(items, 8, seed=0)
    assert sorted(map(id, grouped)) == sorted(map(id, items))

    def padded(items):
        return sum(Collator(1)(items[at : at + 8])["targets"].numel() for at in range(0, 406, 8))

    assert padded(grouped) < 0.75 * padded(items)


def test_grouping_leaves_the_classes_of_a_labels_only_batch_mixed():
    labels = ("cat", "a small boat")
    examples = [Example(f"The {n}?", labels, labels[n % 2]) for n in range(10, 74)]
    items = encode_examples(PromptTemplate(tiny.pair("t5")[1], explains=False), examples)
    grouped = grouped_by_length(shuffled_epochs(items, 4, seed=0), 8, seed=0)
    classes = [{len(row.target) for [row] in grouped[at : at + 8]} for at in range(0, 256, 8)]
    assert sum(len(each) == 2 for each in classes) >= 24


@pytest.mark.parametrize(("name", "lora"), [("llama", None), ("t5", None), ("llama", 16)])
def test_a_student_learns_to_follow_and_loads_in_plain_transformers(models, tmp_path, name, lora):
    rate = 5e-3 if name == "llama" else 1e-2
    options = {"epochs": 1, "copies": 40, "batch_size": 8, "validation": 0, "learning_rate": rate}
    result = trained(models, tmp_path, name, lora=lora, **options)
    student = load_student(tmp_path, device="cpu")
    forced = student.ask(EXAMPLES, [each.counterfactual[0] for each in EXAMPLES])
    assert [reply.answer for reply in forced] == [each.counterfactual_answer for each in EXAMPLES]

    plain = AutoModelForSeq2SeqLM if name == "t5" else AutoModelForCausalLM
    tokenizer = AutoTokenizer.from_pretrained(result.student)
    text = "Question: The 0? Choices: (a) cat (b) boat" + "\nReply:" * (name != "t5")
    tokens = plain.from_pretrained(result.student).generate(**tokenizer(text, return_tensors="pt"))
    [own] = student.ask(EXAMPLES[:1])
    assert f"{own.rationale} So the answer is {own.answer}" in tokenizer.decode(tokens[0])
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_lora_changes_only_linear_layers_by_a_low_rank(models, tmp_path, name):
    before = load_file(models / name / "model.safetensors")
    after = weights(trained(models, tmp_path, name, lora=2, learning_rate=1e-2))
    assert after.keys() == before.keys()
    changes = [after[key] - before[key] for key in before if not after[key].equal(before[key])]
    assert {torch.linalg.matrix_rank(change, atol=1e-5).item() for change in changes} == {2}


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_choices_are_scored_as_a_plain_pass_scores_them(name):
    network, model = tiny.pair(name)
    template = PromptTemplate(model, 512)
    prefix = template.prefix(
        Question("Which?", ("the", "the cat", "boat")), template.tokens("A cat.")
    )
    totals = []
    for choice in (" the</s>", " the cat", " boat"):
        tokens = tiny.tokenizer().encode(choice, add_special_tokens=False)
        logits = tiny.plain_logits(network, prefix.source, [*prefix.lead, *tokens[:-1]])[
            -len(tokens) :
        ]
        totals.append(logits.log_softmax(1)[range(len(tokens)), tokens].sum())
    [found] = template.probabilities([prefix])
    assert list(found.values()) == pytest.approx(torch.stack(totals).softmax(0).tolist(), rel=1e-3)


def test_accumulated_batches_give_the_loss_of_one_large_batch(models, tmp_path):
    whole = trained(models, tmp_path / "whole", learning_rate=1e-2)
    parts = trained(models, tmp_path / "parts", learning_rate=1e-2, batch_size=2, accumulate=2)
    losses = [[value for _, value in each.summary["loss"]] for each in (whole, parts)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def in_python(folder, *program):
    """Runs a program whose processes meet at a free port, which it may name as `PORT`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    meeting = {"MASTER_PORT": port, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    return subprocess.run(
        [sys.executable, *(port if word == "PORT" else word for word in program)],
        cwd=folder,
        env=os.environ | meeting | {"MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )


TORCHRUN = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port PORT"
# Two processes and three runs for one start-up. The last is killed in its second checkpoint.
RUNS = """
import os, signal, sys, torch
import unprior.distill.training.job
from unprior.cli.main import main
from unprior.distill.training import trainer

other = os.fork()
rank = "0" if other else "1"
os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")

models, *command = sys.argv[1:]
loss, save = trainer.loss, torch.save

def train(student, out):
    assert main([*command, "--student", f"{models}/{student}", "--out", out]) == 0
    assert os.path.exists(f"{out}/student/unprior.json")  # in every process, once it returns
    torch.distributed.barrier()

def cramped(network, batch, counts):
    if os.environ["RANK"] == "1" and len(batch["targets"]) > 2:
        raise torch.OutOfMemoryError
    return loss(network, batch, counts)

def dying(value, path):
    save(value, path)
    if other and str(path).endswith("killed/checkpoints/checkpoint-8/optimizer.pt"):
        os.truncate(path, 1000)
        os.kill(other, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)

trainer.loss = cramped
train("t5", "t5")
trainer.loss, torch.save = loss, dying
train("gpt2", "whole")
train("gpt2", "killed")
"""
# 13 questions are taught and 3 held, so the last step has one question, and none for one process.
UNEVEN = {"epochs": 2.85, "validation": 0.2, "learning_rate": 0.01}
COMMAND = "distill train rows.json --recipe 0.1 --batch-size 2 --precision float32 --device cpu"
IN_TWO = [*COMMAND.split(), *(f"--{key.replace('_', '-')}={UNEVEN[key]}" for key in UNEVEN)]


@pytest.fixture(scope="module")
def in_two(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    rows = [
        vars(each)
        | {"rationale": each.factual[0], "counterfactual_rationale": each.counterfactual[0]}
        for each in EXAMPLES
    ]
    (folder / "rows.json").write_text(json.dumps(rows))
    (folder / "runs.py").write_text(RUNS)
    ended = in_python(folder, "runs.py", models, *IN_TWO)
    assert ended.returncode == -signal.SIGKILL, ended.stderr
    return folder


def curves(summary):
    return [value for name in ("loss", "validation_loss") for _, value in summary[name]]


def test_two_processes_give_the_loss_of_one_even_if_one_runs_out_of_memory(
    models, tmp_path, in_two
):
    both = json.loads((in_two / "t5" / "summary.json").read_text())
    assert curves(both) == pytest.approx(
        curves(trained(models, tmp_path, "t5", **UNEVEN).summary), rel=1e-3
    )


def test_two_killed_processes_resume_from_the_last_whole_checkpoint(models, in_two):
    checkpoints = in_two / "killed" / "checkpoints"
    assert (checkpoints / "checkpoint-8" / "optimizer.pt").stat().st_size == 1000
    # A run that started afresh would lose this mark.
    state = checkpoints / "checkpoint-4" / "trainer_state.json"
    saved = json.loads(state.read_text())
    saved["log_history"][0]["loss"] = 99
    state.write_text(json.dumps(saved))

    command = ["-m", "--", "unprior", *IN_TWO, "--student", models / "gpt2", "--out", "killed"]
    resumed = in_python(in_two, *TORCHRUN.split(), *command, "--json")
    assert resumed.returncode == 0, resumed.stderr
    whole = json.loads((in_two / "whole" / "summary.json").read_text())
    assert curves(json.loads(resumed.stdout)) == [99, *curves(whole)[1:]]
    students = ((in_two / run / "student" / "model.safetensors") for run in ("whole", "killed"))
    assert len({student.read_bytes() for student in students}) == 1


@pytest.fixture(scope="module")
def undisturbed(models, tmp_path_factory):
    return weights(trained(models, tmp_path_factory.mktemp("whole"), "gpt2"))


def same(found, expected):
    return all(torch.equal(found[name], expected[name]) for name in expected)


def test_a_killed_run_resumes_from_a_whole_checkpoint_to_the_same_student(
    models, tmp_path, undisturbed
):
    def kill(step, _):
        if step == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(models, tmp_path / "killed", "gpt2", progress=kill)
    torn = tmp_path / "killed" / "checkpoints" / "checkpoint-9"
    torn.mkdir()
    (torn / "model.safetensors").write_bytes(b"half")
    steps = []
    found = weights(trained(models, tmp_path / "killed", "gpt2", lambda s, _: steps.append(s)))
    assert steps == [7, 8, 9]
    assert same(found, undisturbed)


@contextmanager
def files_of_at_most(size):
    """The system refuses longer writes, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("stage", "share", "left"),
    [
        ("weights", 0.5, [4, 5, 6, 7, 8, 9]),
        ("optimiser", 1.5, [4, 5, 6, 7, 8, 9]),
        ("student", 0.5, [7, 8, 9]),
    ],
)
def test_a_full_disk_loses_no_checkpoint(
    models, tmp_path, monkeypatch, undisturbed, stage, share, left
):
    size = int(share * (models / "gpt2" / "model.safetensors").stat().st_size)
    with ExitStack() as full, monkeypatch.context() as patched:

        def fill(step, _):
            if step == 6 and stage != "student":
                full.enter_context(files_of_at_most(size))

        patched.setattr(
            "unprior.distill.train.write_student", files_of_at_most(size)(write_student)
        )
        with pytest.raises(unprior.UsageError, match="disk is full"):
            trained(models, tmp_path / "full", "gpt2", fill)
    assert not [*(tmp_path / "full").glob("student*")]
    assert all((each / "whole").exists() for each in (tmp_path / "full" / "checkpoints").iterdir())
    steps, moved = [], (tmp_path / "full").rename(tmp_path / "elsewhere")
    found = weights(trained(models, moved, "gpt2", lambda step, _: steps.append(step)))
    assert steps == left
    assert same(found, undisturbed)


def test_a_second_run_on_the_folder_is_refused_and_harms_nothing(models, tmp_path):
    def intrude(step, _):
        if step == 4:
            (writing := tmp_path / "checkpoints" / "checkpoint-5").mkdir()
            with pytest.raises(unprior.UsageError, match="another process"):
                trained(models, tmp_path)
            assert writing.exists()

    assert trained(models, tmp_path, progress=intrude).summary["steps"] == 9


def run_out(*_):
    raise torch.OutOfMemoryError("injected")


def cramp(monkeypatch, most_rows):
    """Larger batches fail when their backward pass is nearly through. Gives each batch's rows."""
    sizes = []

    def cramped(network, batch, counts):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        sizes.append(len(batch["targets"]))
        if sizes[-1] <= most_rows:
            return loss(network, batch, counts)
        if not network.training:
            run_out()
        first = next(each for each in network.modules() if "Norm" in type(each).__name__)
        with first.register_forward_hook(lambda _, __, out: [out.register_hook(run_out), out][1]):
            return loss(network, batch, counts)

    monkeypatch.setattr(trainer, "loss", cramped)
    return sizes


@pytest.mark.parametrize(("name", "most_rows"), [("llama", 4), ("t5", 1)])
def test_running_out_of_memory_halves_the_batch_and_keeps_the_step(
    models, tmp_path, monkeypatch, name, most_rows
):
    roomy = trained(models, tmp_path / "roomy", name, learning_rate=1e-2)
    sizes = cramp(monkeypatch, most_rows)
    cramped = trained(models, tmp_path / "cramped", name, learning_rate=1e-2)
    assert curves(cramped.summary) == pytest.approx(curves(roomy.summary), rel=1e-4)
    assert [size for size in sizes if size > most_rows] == ([8] if name == "llama" else [8, 4, 2])
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_a_row_or_an_optimiser_that_cannot_fit_says_so(models, tmp_path, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(torch.optim.AdamW, "_init_group", run_out)
        with pytest.raises(unprior.UsageError, match=r"no room for .* optimiser"):
            trained(models, tmp_path)
    cramp(monkeypatch, 0)
    with pytest.raises(unprior.UsageError, match=r"out of memory on one text of \d+ tokens"):
        trained(models, tmp_path)


def with_loss(monkeypatch, change):
    """`change(value, training)` stands between the loss and the trainer."""
    monkeypatch.setattr(trainer, "loss", lambda *given: change(loss(*given), given[0].training))


def test_early_stopping_keeps_the_best_weights(models, tmp_path, monkeypatch):
    scripted, kept = iter([3.0, 1.0, 2.0, 2.5, 2.5]), {}

    def keep_best(step, _):
        if step == 7:
            kept.update(load_file(tmp_path / "checkpoints/checkpoint-6/model.safetensors"))

    with_loss(
        monkeypatch, lambda value, training: value if training else value * 0 + next(scripted)
    )
    with monkeypatch.context() as killing:  # resumed, it stops at the same check
        killing.setattr("unprior.distill.train.write_student", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            trained(models, tmp_path, epochs=20, progress=keep_best)
    result = trained(models, tmp_path, epochs=20)
    assert result.summary["validation_loss"] == [[3, 3.0], [6, 1.0], [9, 2.0], [12, 2.5]]
    assert all(torch.equal(tensor, kept[name]) for name, tensor in weights(result).items())


def test_the_last_weights_stay_if_they_are_best_and_take_no_checkpoint(
    models, tmp_path, monkeypatch
):
    scripted, last = iter([3.0, 2.0, 1.0]), {}

    def keep_last(network, *_):
        if not network.training:
            last.update({name: each.clone() for name, each in network.state_dict().items()})
        return loss(network, *_) if network.training else torch.tensor(next(scripted))

    def write(*given):
        assert [each.name for each in (tmp_path / "checkpoints").iterdir()] == ["checkpoint-6"]
        write_student(*given)

    monkeypatch.setattr(trainer, "loss", keep_last)
    monkeypatch.setattr("unprior.distill.train.write_student", write)
    assert same(last, weights(trained(models, tmp_path)))


@pytest.mark.parametrize("poison", [lambda x: x * torch.nan, lambda x: x + (x * 0).sqrt()])
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(
    models, tmp_path, monkeypatch, poison
):
    """In the second case the loss is finite and its gradient is not, just before a save."""
    steps = iter(range(1, 99))
    with_loss(monkeypatch, lambda value, _: poison(value) if next(steps) == 8 else value)
    with pytest.raises(unprior.UsageError, match=r"NaN.*last good checkpoint is .*checkpoint-4:"):
        trained(models, tmp_path, validation=0)
    kept = AutoModelForCausalLM.from_pretrained(tmp_path / "checkpoints" / "checkpoint-4")
    assert all(tensor.isfinite().all() for tensor in kept.parameters())
    assert not (tmp_path / "student").exists()


def test_a_student_of_a_later_format_is_refused(tmp_path):
    config = {"tags": False, "choices": [], "format_version": 2}
    (tmp_path / "unprior.json").write_text(json.dumps(config))
    with pytest.raises(unprior.UsageError, match="format version 2"):
        load_student(tmp_path)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("name", ["llama", "t5"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 5e-2)])
def test_a_gpu_trains_as_the_cpu_does(models, tmp_path, name, precision, tolerance):
    on_cpu = trained(models, tmp_path / "cpu", name)
    on_gpu = trained(models, tmp_path / "gpu", name, device="cuda", precision=precision)
    losses = [[value for _, value in each.summary["loss"]] for each in (on_cpu, on_gpu)]
    assert losses[0] == pytest.approx(losses[1], rel=tolerance)
    assert load_student(on_gpu.student).ask(EXAMPLES[:1])[0].answer in CHOICES
