import re

import pytest
import tiny
import torch
import toy_server
from transformers import AutoModelForCausalLM

import unprior
from unprior.distill.questions import Question
from unprior.distill.rationalize import rationalize
from unprior.distill.settings import Teaching
from unprior.distill.teacher.drafts import Draft
from unprior.distill.teacher.flaws import find_flaws, loops
from unprior.distill.teacher.generation import LocalTeacher
from unprior.distill.teacher.prompts import FewShotPrompt
from unprior.distill.training.dataset import Example, read_training_set, without_flaws
from unprior.engine.contrasting import Contrast

SHOWN = (Question("Wet?", ("yes", "no"), "yes", "Rain."),)
QUESTIONS = [
    Question("The cat?", ("mat", "boat", "tide"), "mat", "It sat."),
    Question("Keys?", ("yes", "no"), "no", "None."),
]


def rows_of(tmp_path, questions=QUESTIONS, model=None, **options):
    model = model or tiny.pair()[1]
    options = Teaching(**{"recipe": "0.1", "max_tokens": 12} | options)
    return rationalize(model, questions, tmp_path, options, demonstrations=SHOWN).rows


def paper_prompt(question, answer):
    stated = f"Answer: {answer}".rstrip()
    shown = "Question: Wet?\nChoices: (a) yes (b) no\nAnswer: yes\nWhy: Rain.\n\n"
    return f"{shown}Question: {question.question}\nChoices: {question.lettered}\n{stated}\nWhy:"


def plain_rationale(question, answer, against, cut, tokens_of=None):
    """The paper's rule, with a whole forward pass for each side and step."""
    network, tokenizer, chosen = tiny.pair()[0], tiny.tokenizer(), []

    def log_p(stated):
        prompt = (
            tokens_of(stated) if tokens_of else tokenizer.encode(paper_prompt(question, stated))
        )
        return tiny.plain_logits(network, prompt, chosen)[-1].log_softmax(0)

    while len(chosen) < 12:
        positive = log_p(answer)
        scores = positive if against is None else 2 * positive - log_p(against)
        token = scores.where(positive.exp() >= cut * positive.exp().max(), -torch.inf).argmax()
        if positive.argmax() < 3 or "\n" in tokenizer.decode(positive.argmax()):
            token = positive.argmax()
        chosen.append(token.item())
        if token == tokenizer.eos_token_id:
            break
    return " ".join(tokenizer.decode(chosen, skip_special_tokens=True).split("\n")[0].split())


@pytest.mark.parametrize("cut", [0.0, 0.9])
@pytest.mark.parametrize("source", ["greedy", "cd-empty", "cd-wrong", "human"])
def test_each_source_follows_the_paper_s_rule(tmp_path, source, cut):
    rows = rows_of(tmp_path, source=source, plausibility=cut)
    for question, row in zip(QUESTIONS, rows, strict=True):
        right, wrong = question.answer, row["counterfactual_answer"]
        against, against_wrong = {"greedy": (None, None), "cd-empty": ("", "")}.get(
            source, (wrong, right)
        )
        assert wrong in set(question.choices) - {right}
        assert row["counterfactual_rationale"] == plain_rationale(
            question, wrong, against_wrong, cut
        )
        if source == "human":
            assert row["rationale"] == question.rationale
        else:
            assert row["contrast_answer"] == against
            assert row["rationale"] == plain_rationale(question, right, against, cut)


def test_a_chat_teacher_contrasts_inside_its_template_and_is_told_the_task(tmp_path):
    question = QUESTIONS[0]

    def tokens_of(answer):
        messages = FewShotPrompt(SHOWN, "Find it.").writing(question, answer).messages
        assert messages[-1]["content"].startswith("Task: Find it.\nQuestion: The cat?")
        text = tiny.tokenizer().apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True
        )
        return tiny.tokenizer().encode(text, add_special_tokens=False)

    [row] = rows_of(tmp_path, [question], chat=True, task="Find it.", plausibility=0)
    assert row["rationale"] == plain_rationale(
        question, "mat", row["contrast_answer"], 0, tokens_of
    )


def test_a_local_reader_picks_the_choice_that_a_plain_pass_finds_likeliest():
    network, model = tiny.pair()
    few_shot, question = FewShotPrompt(SHOWN), Question("Which?", ("a", "b", "c"), "a")
    drafts = [Draft(question, each, None, 0, "It sat.") for each in question.choices]
    prompt = tiny.tokenizer().encode(few_shot.reading(question, "It sat.", False).text)
    totals = []
    for choice in question.choices:
        tokens = tiny.tokenizer().encode(f" {choice}.", add_special_tokens=False)
        log_p = tiny.plain_logits(network, prompt, tokens[:-1])[-len(tokens) :].log_softmax(1)
        totals.append(log_p[range(len(tokens)), tokens].sum())
    leads = LocalTeacher(model, Teaching(chat=False), few_shot).read(drafts)
    rivals = [max(totals[:at] + totals[at + 1 :]) for at in range(3)]
    assert leads == pytest.approx(
        [(a - b).item() for a, b in zip(totals, rivals, strict=True)], abs=1e-3
    )


# For each text: its label, and what the teacher writes at its first and its second try.
SCRIPT = {
    "purrs": ("a_cat", "It purrs as a cat does.", None),
    "mews": ("a_cat", "it purrs, as a cat does", "It mews as a cat does."),
    "barks": ("a_dog", "A dog is a dog. A dog is a dog. A dog is a dog.", "A dog barks."),
    "digs": ("a_dog", "A cat digs.", "..."),
}


def scripted(body):
    asked = body["messages"][-1]["content"]
    if reason := re.search("Reason: (.*)", asked):
        reply = "A dog." if "dog" in reason[1] else "a cat"
    else:
        reply = SCRIPT[re.search("Text: (.*)", asked)[1]][1 + bool(body["temperature"])]
    return 200, {"choices": [{"message": {"content": reply}, "finish_reason": "stop"}]}


def test_a_served_teacher_s_rationales_are_checked_tried_again_and_lent(tmp_path):
    table = [{"text": text, "label": label} for text, (label, *_) in SCRIPT.items()]
    with toy_server.serving() as server:
        server.respond = scripted
        result = rationalize(server.url, table, tmp_path)
        asked = len(server.bodies)
        (tmp_path / "rationales.jsonl").unlink()
        assert rationalize(server.url, table, tmp_path).rows == result.rows
    assert len(server.bodies) == asked == 7 + 4  # only a rationale with no plainer flaw is read
    kept = ["It purrs as a cat does.", "It mews as a cat does.", "A dog barks.", ""]
    assert [row["rationale"] for row in result.rows] == kept
    assert result.summary["checks"] == {
        "written": 4,
        "written_again": {"empty": 0, "looping": 1, "duplicated": 1, "misleading": 1},
        "left_out": {"empty": 1, "looping": 0, "duplicated": 0, "misleading": 0},
        "kept": 3,
    }
    lent = [(row["counterfactual_answer"], row["counterfactual_rationale"]) for row in result.rows]
    assert lent[:2] == [("a_dog", kept[2])] * 2
    assert set(lent[2:]) <= {("a_cat", text) for text in kept[:2]}
    assert "no contrast, which a served model cannot apply" in result.report.notes[0]


def test_a_reader_s_lean_towards_false_fails_no_sound_rationale(tmp_path, monkeypatch):
    def read(_, drafts):
        lean = {"true": -3, "false": 3}
        return [lean[d.answer] + (-1 if d.question.question == "0" else 1) for d in drafts]

    monkeypatch.setattr(LocalTeacher, "read", read)
    monkeypatch.setattr(
        LocalTeacher,
        "write",
        lambda _, drafts: (f"{d.question.question} {d.answer} {d.number}" for d in drafts),
    )
    claims = [Question(str(n), ("true", "false"), "true") for n in range(5)]
    rows = rows_of(tmp_path, claims, checks=True)
    for field in ("rationale", "counterfactual_rationale"):
        assert [bool(row[field]) for row in rows] == [False, True, True, True, True]


@pytest.mark.parametrize("reply", ["**Label:** a cat", "The label is a dog."])
def test_a_served_reader_may_lead_up_to_its_answer(reply):
    def respond(body):
        request = body["messages"][-1]["content"]
        text = reply if "Reason:" in request else request
        return 200, {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}

    table = [{"text": "Purr", "label": "a_cat"}, {"text": "Woof", "label": "a_dog"}]
    with toy_server.serving() as server:
        server.respond = respond
        assert rationalize(server.url, table).summary["checks"]["kept"] == 1


def test_free_form_questions_are_contrasted_with_each_other_s_answers(tmp_path):
    sums = [Question(f"{n}?", (), answer) for n, answer in enumerate(["4", "4.0", "7"])]
    rows = rows_of(tmp_path, sums, borrow=True)
    assert [row["contrast_answer"][0] for row in rows] == ["7", "7", "4"]
    assert rows[0]["counterfactual_rationale"] == rows[2]["rationale"]
    assert [each.choices for each in read_training_set(tmp_path).examples] == [()] * 3


@pytest.mark.parametrize(
    ("text", "looping"),
    [
        ("A card is a card. A card is a card.", True),
        ("It is " + "very " * 8, True),
        ("It is toptoptoptoptoptoptop", True),
        ("The virtual card is not working, so this is about the virtual card not working.", False),
        ("The recipient has not got it, so the recipient has not got the transfer.", False),
        ("She has 1000000000000 - 1 = 999999999999 grains.", False),
    ],
)
def test_a_loop_is_told_from_a_repeated_phrase(text, looping):
    assert loops(text) is looping


def test_contrast_equals_guided_generate_on_a_real_model(smol):
    plain = AutoModelForCausalLM.from_pretrained(smol.name, dtype=torch.float32)
    question = Question("Lemons are sweet.", ("true", "false"), "false")
    pair = tuple(paper_prompt(question, answer) for answer in ("false", "true"))
    positive, negative = (smol.tokenizer(text, return_tensors="pt").input_ids for text in pair)
    expected = plain.generate(
        positive, guidance_scale=2, negative_prompt_ids=negative, do_sample=False, max_new_tokens=16
    )
    [found] = unprior.contrast(smol, [pair], max_tokens=16, stop=[])
    assert found.token_ids == expected[0, positive.shape[1] :].tolist()


def test_the_teacher_stops_where_the_positive_side_would(tmp_path):
    """Both sides want to end, and a contrast alone would pick the token that only one allows."""
    network = tiny.network()
    newline = tiny.tokenizer().encode("\n")[-1]

    def favour_newline(_, __, logits):
        return logits.index_copy(-1, torch.tensor([newline]), logits.amax(-1, keepdim=True) + 1e-3)

    network.lm_head.register_forward_hook(favour_newline)
    model = unprior.Model(network, tiny.tokenizer())
    pair = tuple(paper_prompt(QUESTIONS[1], answer) for answer in ("no", "yes"))
    assert unprior.contrast(model, [pair], weight=50, max_tokens=3)[0].token_ids
    rows = rows_of(tmp_path, model=model, weight=50, plausibility=0)
    assert [row["rationale"] for row in rows] == ["", ""]


def test_the_plausibility_cut_on_a_case_worked_by_hand():
    logits = torch.tensor([[0.6, 0.39, 0.01], [0.6, 0.399999, 1e-6]]).log()
    assert Contrast(weight=1, plausibility=0)(logits).argmax() == 2
    assert Contrast(weight=1, plausibility=0.1)(logits).argmax() == 0


def test_further_rationales_vary_and_repeat_in_any_company(tmp_path):
    rows = rows_of(tmp_path / "all", n=3)
    [alone] = rows_of(tmp_path / "one", QUESTIONS[1:], n=3)
    assert alone | {"id": ""} == rows[1] | {"id": ""}
    assert rows[0]["rationale"] == rows_of(tmp_path / "greedy")[0]["rationale"]
    assert len({rows[0]["rationale"], *rows[0]["more_rationales"]}) == 3
    assert len(rows[0]["more_counterfactual_rationales"]) == 2


def test_an_interrupted_run_resumes_to_the_same_rows(tmp_path):
    whole = rows_of(tmp_path)
    file = tmp_path / "rationales.jsonl"
    file.write_bytes(file.read_bytes()[:-20])
    assert rows_of(tmp_path) == whole
    with pytest.raises(unprior.UsageError, match=r"weight is 1\.0 there"):
        rows_of(tmp_path, weight=2)


def test_human_rationales_alone_load_no_teacher(tmp_path):
    rows = rows_of(tmp_path, model=pytest.fail, source="human", counterfactual=False)
    assert [row["counterfactual_rationale"] for row in rows] == [None, None]


def test_a_teacher_that_mostly_fails_its_checks_gets_a_word_of_advice(tmp_path, monkeypatch):
    monkeypatch.setattr(
        LocalTeacher, "write", lambda _, drafts: (f"{d.answer} {d.number}" for d in drafts)
    )
    sums = [Question(f"{n}?", (), str(n)) for n in range(4)]
    for sound in (0, 1, 2):
        monkeypatch.setattr(
            LocalTeacher, "read", lambda _, ds, n=sound: [n - int(d.answer) - 0.5 for d in ds]
        )
        result = rationalize(tiny.pair()[1], sums)
        assert result.summary["checks"]["kept"] == sound
        assert ("--source human" in result.report.notes[-1]) == (sound < 2)
        if not sound:
            with pytest.raises(unprior.UsageError, match=r"too weak.*--source human"):
                unprior.distill.train(result, tmp_path)


def test_each_kind_of_question_gets_demonstrations_of_its_kind():
    prompts = [FewShotPrompt().writing(each, each.answer).text for each in QUESTIONS]
    assert [prompt.count("(a) yes (b) no") for prompt in prompts] == [0, 8]
    assert all(prompt.count("Why:") == 8 for prompt in prompts)


def test_flaws_are_found_and_can_be_left_out():
    pairs = [
        ("A whale is a fish.", "a whale is a fish"),
        ("A whale is a fish.", "A whale is not a fish."),
        ("Is ice cold?", "Rivers flow."),
        ("Is fire hot?", "rivers flow"),
        ("Is snow white?", " ... "),
    ]
    assert find_flaws(pairs) == [{"restating"}, set(), {"duplicated"}, {"duplicated"}, {"empty"}]
    examples = [Example(question, ("yes", "no"), "no", factual=(why,)) for question, why in pairs]
    kept, counts = without_flaws(examples, ["duplicated"])
    assert [each for each in kept if each.factual] == examples[:2]
    assert counts == {"factual": 3, "counterfactual": 0}
