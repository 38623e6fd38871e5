"""A student's folder, and chat with it. `Student.ask` and plain transformers are the references."""

import os
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import replace

import openai
import pytest
import tiny
from huggingface_hub import ModelCard

from unprior.cli.main import main
from unprior.distill.questions import Question
from unprior.distill.student import Student, load_student
from unprior.distill.student_folder import StudentConfig, write_student

LABELS = ("cat", "dog", "a ``` hen")


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(scope="module", params=["llama", "t5"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "student"
    config = StudentConfig(tags=request.param == "t5", choices=LABELS, reply_tokens=6)
    write_student(tiny.network(request.param), tiny.tokenizer(), config, folder)
    return folder


@pytest.fixture(scope="module")
def student(folder):
    return load_student(folder)


@pytest.fixture(scope="module")
def model(folder):
    """What the fixture `served` serves."""
    return load_student(folder)


def assert_is(message, expected):
    assert (message.rationale, message.answer) == (expected.rationale, expected.answer)
    assert message.probabilities == pytest.approx(expected.probabilities, abs=1e-4)


def test_a_reply_has_the_rationale_the_answer_and_the_probabilities(served, student):
    [expected] = student.ask("Who purrs?")
    earlier = [user("Who barks?"), {"role": "assistant", "content": "A dog."}]
    reply = served.chat([*earlier, user("Who purrs?")], temperature=1)
    message = reply.choices[0].message
    assert_is(message, expected)
    assert message.content == f"{expected.rationale} So the answer is {expected.answer}".lstrip()
    *chunks, last = served.chat("Who purrs?", stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == message.content
    assert_is(chunks[-1].choices[0].delta, expected)
    assert (chunks[-1].choices[0].finish_reason, last.usage) == ("stop", reply.usage)


def test_a_caller_gives_choices_and_corrects_the_rationale(served, student, model, monkeypatch):
    [expected] = student.ask("Which?", "It is red.", choices=["red", "blue"])
    by_fields = served.chat("Which?", choices=["red", "blue"], rationale="It is red.")
    assert_is(by_fields.choices[0].message, expected)
    edited = {"role": "assistant", "content": "It is red. So the answer is blue"}
    messages = [user("Which?\nChoices: (a) red (b) blue"), edited]
    assert served.chat(messages).choices[0].message.probabilities.keys() == {*LABELS}
    monkeypatch.setattr(model, "config", replace(model.config, choices=()))
    assert_is(served.chat(messages).choices[0].message, expected)


def test_one_caller_s_mistake_leaves_the_others_their_answers(served, student):
    def ask(text):
        try:
            return served.chat(text).choices[0].message
        except openai.BadRequestError as error:
            return str(error)

    texts = ["One?", "Two?", "Three?"]
    alone = served.complete(max_tokens=40, temperature=0).choices[0].text
    with ThreadPoolExecutor(5) as pool:
        beside = pool.submit(served.complete, max_tokens=40, temperature=0)
        *replies, refusal = pool.map(ask, [*texts, "long " * 5000])
    assert "does not fit" in refusal
    for reply, expected in zip(replies, student.ask(texts), strict=True):
        assert_is(reply, expected)
    assert beside.result().choices[0].text == alone
    served.await_load(0, 0)


def test_what_a_student_cannot_do_is_refused(served):
    for prompt, fields, param in [
        ("Who?", {"n": 2}, "n"),
        ("Who?", {"response_format": {"type": "json_object"}}, "response_format"),
        ("Who?", {"rationale": 1}, "rationale"),
        ("Who?", {"choices": ["one"]}, "choices"),
        (" ", {}, "messages"),
        ([{"role": "assistant", "content": "So."}], {}, "messages"),
    ]:
        with pytest.raises(openai.BadRequestError) as caught:
            served.chat(prompt, stream=True, **fields)
        assert caught.value.param == param


def test_the_card_s_program_gives_the_model_the_student_s_own_tokens(folder, student):
    card = ModelCard.load(folder / "README.md")
    assert card.data.library_name == "transformers"
    [program] = re.findall(r"^````python\n(.*)\n````$", card.text, re.DOTALL | re.MULTILINE)
    with chdir(folder):
        exec(program, names := {})
    source = student.template.prefix(Question("QUESTION", LABELS), []).source
    assert names["inputs"]["input_ids"].tolist() == [source]
    assert "RATIONALE So the answer is ANSWER" in card.text
    assert "````text\ncat\ndog\na ``` hen\n````" in card.text


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_every_file_has_the_permissions_of_any_new_file(folder, tmp_path):
    (tmp_path / "new").touch()
    modes = {stat.S_IMODE(file.stat().st_mode) for file in [*folder.iterdir(), tmp_path / "new"]}
    assert len(modes) == 1


def test_the_command_finds_the_student_in_a_run(folder, monkeypatch):
    given = []

    class Server:
        def __init__(self, served, *_):
            given.append(served)

        def run(self, listener):
            pass

    monkeypatch.setattr("unprior.server.launcher.Server", Server)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    assert main(["serve", "-m", str(folder.parent), "--port=0"]) == 0
    assert isinstance(given[0], Student)
    assert given[0].config.choices == LABELS
