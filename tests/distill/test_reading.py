import json
from collections import Counter

import datasets
import pytest

from unprior import UsageError
from unprior.distill.questions import Question, at_most, split
from unprior.distill.reading import read_questions
from unprior.distill.settings import Reading
from unprior.distill.training.dataset import read_training_set

SKY = "What colour is the sky?"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        is_text = isinstance(content, str)
        path = tmp_path / ("q.csv" if is_text else "q.jsonl")
        path.write_text(content if is_text else "\n".join(map(json.dumps, content)))
        return read_questions(path, Reading(**options))

    return read


@pytest.mark.parametrize(
    "content",
    [
        f"question,choices,answer\n{SKY},red|blue (pale),blue (pale)",
        f"Quiz\n\nQuestion;Choices;Answer\n\n{SKY};red | blue (pale);Blue (pale)",
        f"question,choices,answer\n{SKY},red|blue (pale),B",
        f"question,choices,answer\n{SKY},red|blue (pale),(b)",
        f"question,A,B,C,answer\n{SKY},red,blue (pale),,b",
        [{"question": SKY, "choices": ["red", "blue (pale)"], "answer": "b"}],
        [{"question": SKY, "options": {"X": "red", "Y": "blue (pale)"}, "answer": "Y"}],
        f"question,A,B,C,D,answer\n{SKY},red,,blue (pale),,C",
        f"question,choices,answer\n{SKY},red||blue (pale),C",
        f"question,Option A,Option B,answer\n{SKY},red,blue (pale),B) blue (pale)",
        f"question,choices,answer\n{SKY},A) red|B) blue (pale),blue (pale).",
        f"question,choices,answer\n{SKY},\"['red', 'blue (pale)']\",b",
        f'question,choices,answer\n{SKY},"red\nblue (pale)",b',
        f"question,choices,Correct Answer\n{SKY},red; blue (pale),b",
        f'question,choices,answer\n{SKY},"(a) red, (b) blue (pale)",b',
        f"question,Option A,Option B,answer\n{SKY},red,blue (pale),Option B",
        [{"query": SKY, "cands": ["red", "blue (pale)"], "answer": "blue (pale)"}],
    ],
)
def test_forms_of_one_question(read, content):
    assert read(content) == [Question(SKY, ("red", "blue (pale)"), "blue (pale)", id="row 1")]


def test_other_column_names_take_one_option(read):
    columns = ["question=text", "choices=one,two", "answer=right"]
    [question] = read(f"text,one,two,right\n{SKY},red,blue,blue", column=columns)
    assert (question.question, question.choices, question.answer) == (SKY, ("red", "blue"), "blue")


def test_yes_no_and_true_false_need_no_choices(read):
    questions = read("Q,A\nIs it?,Y\nIt is.,FALSE", column=["question=q", "answer=a"])
    assert [(each.choices, each.answer) for each in questions] == [
        (("yes", "no"), "yes"),
        (("true", "false"), "false"),
    ]


@pytest.mark.parametrize(("other", "expected"), [("a", "O"), ("red", "A")])
def test_other_rows_decide_whether_an_answer_is_a_letter(read, other, expected):
    rows = f"question,choices,answer\nBlood type?,O|A,A\n{SKY},red|blue,{other}"
    assert read(rows)[0].answer == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("One?,red|blue,red\nTwo?,red|blue,green", "row 3: the answer 'green' is not among"),
        ("One?,red|blue,c", "row 2: the answer 'c' is not among"),
        ("One?,red|blue,1", "row 2: the answer '1' is not among"),
        ("Blood type?,O|A,A", "row 2: the answer 'A' is both a choice and the letter"),
        ("One?,red|red,red", "row 2: a question needs 2 to 26 different choices"),
        ("One?,Co|CO,co", "row 2: the answer 'co' is not among"),
        ("One?,red|blue,A) blue", "row 2: the answer 'A. blue' is not among"),
        ("One?,,red", "row 2 has no choices"),
        ("One?,red|blue,red\nTwo?,red|blue,", "row 3, column answer is empty"),
        ("One?,red|blue,red\n,red|blue,red", "row 3, column question is empty"),
        ("One?,red|blue,", "no filled column answer"),
    ],
)
def test_a_bad_row_is_named(read, rows, message):
    with pytest.raises(UsageError, match=message):
        read("question,choices,answer\n" + rows)


def test_whole_numbers_as_pandas_writes_them(read, tmp_path):
    (tmp_path / "human.csv").write_text("id,rationale\n7.0,Two and two.")
    human = [str(tmp_path / "human.csv")]
    [question] = read("id,question,choices,answer\n7,2+2?,3|4,4.0", human=human)
    assert (question.answer, question.rationale) == ("4", "Two and two.")


def test_a_repeated_id_is_refused(read):
    with pytest.raises(UsageError, match="row 3 repeats the id '7'"):
        read("id,question,answer\n7,One?,yes\n7,Two?,no")


def test_a_hub_id_reads_the_hub_s_shape(monkeypatch):
    row = {
        "id": "7",
        "question": SKY,
        "choices": {"label": ["A", "B"], "text": ["B", "blue"]},
        "answerKey": "B",
        "combinedfact": "Air scatters blue.",
    }
    calls = []

    def load_dataset(name, config, split):
        calls.append((name, config, split))
        return datasets.Dataset.from_list([row])

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    expected = [Question(SKY, ("B", "blue"), "blue", "Air scatters blue.", "7")]
    assert read_questions("allenai/qasc") == read_questions("a/b:v1.11@validation") == expected
    assert calls == [("allenai/qasc", None, "train"), ("a/b", "v1.11", "validation")]
    with pytest.raises(UsageError, match="no such file"):
        read_questions("data/questions.csv")


@pytest.mark.parametrize(
    ("file", "count", "choices"),
    [
        ("commonsenseqa/dev_rand_split.jsonl", 1221, 5),
        ("strategyqa/dev.json", 229, ("yes", "no")),
        ("creak/dev.json", 1371, ("true", "false")),
        ("qasc/dev.qasc.json", 926, 8),
    ],
)
def test_published_sets_load_whole(published, file, count, choices):
    human = [str(published / "cose/cose_dev_v1.11.jsonl")] * file.startswith("common")
    questions = read_questions(published / file, Reading(human=human))
    assert len(questions) == count
    assert all(choices in (each.choices, len(each.choices)) for each in questions)
    assert all(each.rationale for each in questions)


def test_a_wrong_answer_is_wrong_by_its_text_and_drawn_evenly():
    question = Question("Which?", ("cat", "dog", "Cat", "hen", "dog"), "cat")
    drawn = Counter(question.wrong_answer(seed) for seed in range(400))
    assert set(drawn) == {"dog", "hen"}
    assert 170 < drawn["dog"] < 230


def test_a_split_keeps_copies_together_and_ignores_order():
    questions = [Question(f"Is {n % 20} odd?", ("yes", "no"), id=str(n)) for n in range(40)]
    drawn, rest = split(questions, 5, 0, "test")
    assert len(drawn) == 10
    assert not {each.key for each in drawn} & {each.key for each in rest}
    assert split(questions[::-1], 5, 0, "test")[0] == drawn[::-1]
    assert len(at_most(questions, 7, 0)) == 7


def test_a_user_s_table_can_hold_counterfactuals(tmp_path):
    path = tmp_path / "own.csv"
    header = "question,answer,rationale,counterfactual_answer,counterfactual_rationale\n"
    path.write_text(header + "One?,yes,It is.,No,It is not.\nTwo?,no,Never.,,")
    first, second = read_training_set(path).examples
    assert (first.counterfactual_answer, first.counterfactual) == ("no", ("It is not.",))
    assert (second.factual, second.counterfactual) == (("Never.",), ())
    path.write_text(header + "One?,yes,It is.,yes,It is not.")
    with pytest.raises(UsageError, match="row 2, column counterfactual_answer"):
        read_training_set(path)
