import json
from collections import Counter

import datasets
import pandas as pd
import pytest

from unprior import UsageError
from unprior.distill.questions import Question, at_most, same_answer, split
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
        f"question,choices,answer\n{SKY},A)red|B)blue (pale),B",
        f"question,choices,answer\n{SKY},B) blue (pale)|A) red,B",
        f'question,choices,answer\n{SKY},"a ) red , b ) blue (pale)",b',
        f"question,A,B,answer\n{SKY},A. red,B.blue (pale),B",
        f"question,option1,option2,answer\n{SKY},red,blue (pale),2",
        f"question,choice1,choice2,label\n{SKY},red,blue (pale),choice2",
        f"question,choices,answer,rationale\n{SKY},red|blue (pale),b,N/A",
        f"question,choices,answer,rationale\n{SKY},red|blue (pale),b,--",
        [{"query": SKY, "cands": ["red", "blue (pale)"], "answer": "blue (pale)"}],
    ],
)
def test_forms_of_one_question(read, content):
    assert read(content) == [Question(SKY, ("red", "blue (pale)"), "blue (pale)", id="row 1")]


def test_labels_are_the_choices_and_a_test_file_gets_the_training_file_s(read, tmp_path):
    labels = tuple(f"intent_{number:02}" for number in range(77))
    train = read("text,label\n" + "\n".join(f"About {each},{each}" for each in labels[::-1]))
    assert {each.choices for each in train} == {labels}
    assert train[0].answer == "intent_76"
    assert train[0].lettered.endswith("(by) intent_76")
    [test] = read_questions([{"text": "Hm", "label": "Intent_03"}], like=train)
    assert (test.choices, test.answer) == (labels, "intent_03")
    for unknown in ("other", "b", "3"):
        with pytest.raises(UsageError, match="labels that the student is trained on"):
            read_questions([{"text": "Hm", "label": unknown}], like=train)


def test_answers_that_repeat_are_labels_and_others_are_free_form(read):
    rows = [{"question": f"Review {n}", "answer": ["good", "Bad", "bad"][n % 3]} for n in range(15)]
    assert read(rows)[2] == Question("Review 2", ("Bad", "good"), "Bad", id="row 3")
    assert read(rows[:2])[0] == Question("Review 0", (), "good", id="row 1")
    assert read(rows[:2], answers="labels")[0].choices == ("Bad", "good")
    assert read(rows, answers="free-form")[0].is_free_form
    assert read_questions(rows, like=read(rows[:2]))[0].is_free_form


def test_a_worked_solution_is_the_rationale(read):
    [question] = read([{"question": "Eggs?", "answer": "2*3=<<2*3=6>>6 laid\nOne broke.\n#### 5"}])
    assert question == Question("Eggs?", (), "5", "2*3=6 laid. One broke.", "row 1")
    ours = vars(question) | {"answer": "yes", "more_rationales": []}
    assert read([ours])[0].is_free_form
    [on_one_line] = read("question,answer\nEggs?,One of 6 broke. #### 5")
    assert (on_one_line.answer, on_one_line.rationale) == ("5", "One of 6 broke.")


def test_a_label_s_name_is_read_before_its_number(read):
    assert read("text,label,label_text\nHm,0,card\nOh,1,fee")[0].choices == ("card", "fee")


@pytest.mark.parametrize("missing", ["NaN", "n/a"])
def test_a_label_that_may_be_missing_is_refused(read, missing):
    table = f"text,label\nHm,0\nOh,1\nAh,{missing}\nEh,{missing}"
    with pytest.raises(UsageError, match="row 4 has the label"):
        read(table)
    assert missing in read(table, answers="labels")[0].choices


def test_a_list_of_answers_is_refused(read):
    table = "text,label\nHm,\"['card', 'fee']\"\nOh,['fee']"
    with pytest.raises(UsageError, match="row 2, column label holds a list"):
        read(table)
    assert read(table, answers="free-form")[1].answer == "['fee']"


@pytest.mark.parametrize(
    ("one", "same", "different"),
    [
        ("1200", ["$1,200.00", "1200 dollars", "1200."], ["1.200", "-1200", "1200 or 5", "12 00"]),
        ("0.5", ["1/2", ".50"], ["5", "0.5 million", "1/0", ""]),
        ("5 km", ["5", "5.0 KM"], ["5 miles"]),
        ("The Nile", ["nile.", '"Nile"'], ["Blue Nile"]),
        ("C", ["c"], ["C++"]),
    ],
)
def test_when_free_form_answers_are_the_same(one, same, different):
    assert [each for each in same + different if same_answer(one, each)] == same
    assert [each for each in same + different if same_answer(each, one)] == same


def test_a_passage_is_joined_to_its_question(read):
    rows = [{"question": "is it red", "passage": "It is\nblue.", "label": False}]
    assert read(rows)[0].question == "Passage: It is blue. Question: is it red"
    assert read(rows, column=["passage="])[0].question == "is it red"
    for name in ("text", "story"):
        table = f"{name},question,answer\nIt is blue.,is it red,no"
        assert read(table)[0].question == "Passage: It is blue. Question: is it red"
        assert read(table, column=["passage="])[0].question == "is it red"


@pytest.mark.parametrize(
    ("answers", "form", "expected"),
    [
        ([0, 1], None, "xy"),
        ([3, 1], None, "zx"),
        ([1, 2], "from-0", "yz"),
        ([1, 2], "from-1", "xy"),
    ],
)
def test_positions_are_counted_as_the_file_shows(read, answers, form, expected):
    rows = [{"question": SKY, "choices": [*"xyz"], "answer": answer} for answer in answers]
    assert "".join(each.answer for each in read(rows, answers=form)) == expected


@pytest.mark.parametrize(
    "choices",
    [["it's", 'a "b" c', "x " * 50 + "y"], [7, -8, 9], {"label": [*"ABC"], "text": [*"xyz"]}],
)
def test_list_cells_as_pandas_and_datasets_write_them(tmp_path, choices):
    rows = [{"question": SKY, "choices": choices, "answer": "B", "facts": ["One.", "Two."]}]
    pd.DataFrame(rows).to_csv(tmp_path / "pandas.csv")
    datasets.Dataset.from_list(rows).to_csv(tmp_path / "datasets.csv")
    assert read_questions(tmp_path / "pandas.csv") == read_questions(rows)
    assert read_questions(tmp_path / "datasets.csv") == read_questions(rows)


def test_the_hub_s_classes_are_read_by_name(monkeypatch):
    table = datasets.Dataset.from_dict({"text": ["Hi", "Bye"], "label": [1, 0]})
    table = table.cast_column("label", datasets.ClassLabel(names=["leave", "greet"]))
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, split: table)
    assert [each.answer for each in read_questions("a/b")] == ["greet", "leave"]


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
        ("One?,red|blue,1", "row 2: the answer 1 may mean 'blue' .--answers from-0. or 'red'"),
        ("One?,1|2|3,1\nTwo?,2|4|3,2", "may mean '1' .--answers text. or '2'"),
        ("One?,red|blue,0\nTwo?,red|blue,2", "row 2: the answer '0' is not among"),
        ("Blood type?,O|A,A", "row 2: the answer 'A' is both a choice and the letter"),
        ("One?,red|red,red", "row 2: a question needs 2 to 256 different choices"),
        ("One?,Co|CO,co", "row 2: the answer 'co' is not among"),
        ("One?,red|blue,A) blue", "row 2: the answer 'A. blue' is not among"),
        ("One?,,red\nTwo?,red|blue,red", "row 2 has no choices"),
        ("One?,,yes\nTwo?,,no\nThree?,,ys", "row 4 has no choices"),
        ("One?,,A\nTwo?,,C", "letters as answers, and no choices"),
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
