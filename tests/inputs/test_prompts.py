import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from unprior.errors import UsageError
from unprior.runs.prompts import is_prompt_table, read_prompts

DATA = Path(__file__).parents[3] / "shared" / "data"
PROMPTS = ["Write a poem, short; no rhyme", 'Say "café"']


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "\n\n".join(PROMPTS)),
        ("p.TXT", "\ufeff" + " \r\n".join(PROMPTS)),
        ("stdin", "\n".join(PROMPTS)),
        ("p.csv", "\n".join(["Prompt", *PROMPTS])),
        ("p.csv", 'id,prompt\n1,"Write a poem, short; no rhyme"\n2,"Say ""café"""\n'),
        ("p.tsv", f"id\tprompt\n1\t{PROMPTS[0]}\n2\t{PROMPTS[1]}\n"),
        ("p.txt", f'id\tPrompt\n1\t"{PROMPTS[0]}"\n2\t"Say ""café"""\n'),
        ("stdin", "\n".join(["prompt", *PROMPTS])),
        ("p.txt", f"\ufeff{PROMPTS[0]}\r\n\ufeff{PROMPTS[1]}\r\n\x1a"),
        ("p.json", json.dumps(PROMPTS)),
        ("p.json", json.dumps({"prompts": PROMPTS})),
        ("p.jsonl", "\n".join(map(json.dumps, PROMPTS))),
        ("p.jsonl", "\n".join(json.dumps({"prompt": text, "tags": [1]}) for text in PROMPTS)),
    ],
)
def test_forms_read_alike(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_prompts(tmp_path / name) == PROMPTS


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for text in ["prompt", *PROMPTS]:
        book.active.append([text])
    book.save(tmp_path / "p.xlsx")
    assert read_prompts(tmp_path / "p.xlsx") == PROMPTS


def test_text_lines_are_never_parsed(tmp_path):
    lines = [
        "Be brief, prompt, kind",
        '{"prompt": "a"}',
        '"unclosed',
        "one\u2028line",
        "again",
        "again",
    ]
    (tmp_path / "p.txt").write_bytes("\n".join(lines).encode())
    assert read_prompts(tmp_path / "p.txt") == lines


def test_json_prompts_keep_their_spaces(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(["def f():\n    "]))
    assert read_prompts(tmp_path / "p.json") == ["def f():\n    "]


@pytest.mark.parametrize("name", ["p.txt", "p.csv"])
def test_named_encoding(tmp_path, name):
    (tmp_path / name).write_bytes("prompt\nжди\n".encode("cp1251"))
    assert read_prompts(tmp_path / name, encoding="cp1251")[-1] == "жди"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.txt", " \n\n", "has no prompts"),
        ("p.csv", "Write a poem\nTell a joke\n", "row 1: no column prompt among 'Write a poem'"),
        ("p.csv", "id,prompt\n1,Write a poem, short\n", "row 2, column 3: 'short'"),
        (
            "p.json",
            '[{"prompt": [{"role": "user"}]}]',
            "column prompt: the user.s last message is empty",
        ),
    ],
)
def test_mistakes_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        read_prompts(tmp_path / name)


@pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")
@pytest.mark.parametrize("name", ["prompts/noveltybench_curated.jsonl", "ifeval/input_data.jsonl"])
def test_published_prompt_sets(name):
    lines = (DATA / name).read_bytes().splitlines()
    assert read_prompts(DATA / name) == [json.loads(line)["prompt"] for line in lines]


STDIN = Path("standard input")
FRAME = pd.DataFrame({"id": [1, 2], "Prompt": PROMPTS})


@pytest.mark.parametrize(
    "data",
    [
        FRAME.to_json(orient="records", lines=True).encode(),
        FRAME.to_json(orient="records", indent=2).encode("utf-16"),
        FRAME.to_csv().encode(),
        b"Our prompts,\n,\n" + FRAME.to_csv().encode(),
        FRAME.to_csv(index=False).replace("id,", "id, ").encode(),
        FRAME.to_csv(quoting=1, sep=";").encode("cp1252"),
        FRAME.assign(picture=b"\xff").to_parquet(),
    ],
    ids=["lines", "array", "csv", "title", "spaced", "quoted", "parquet"],
)
def test_a_table_on_standard_input_is_read_as_one(data):
    assert is_prompt_table(data, STDIN)
    assert read_prompts(STDIN, data=data) == PROMPTS


@pytest.mark.parametrize("text", ['["b", "a"] is unsorted', "Messages, please", "PAR1 is a gene"])
def test_a_line_that_starts_like_a_table_is_a_prompt(text):
    assert read_prompts(STDIN, data=text.encode()) == [text]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("stdin", b'{"question": "a"}\n{"question": "b"}', "no column prompt among 'question'"),
        ("stdin", b'{"prompt": "a"\n{"prompt": "b"}', "not valid JSON"),
        ("p.parquet", FRAME.to_parquet()[:-9], "not readable Parquet"),
        ("p.parquet", FRAME[["id"]].to_parquet(), "no column prompt among 'id'"),
        ("p.parquet", FRAME[:0].to_parquet(), "has no rows"),
    ],
    ids=["keys", "torn", "torn parquet", "columns", "empty"],
)
def test_a_wrong_table_is_not_taken_for_text(name, data, message):
    with pytest.raises(UsageError, match=message):
        read_prompts(Path(name), data=data)


def test_parquet_that_repeats_a_text_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("unprior.inputs.tables.parquet.MAX_UNPACKED", 10**6)
    data = pd.DataFrame({"prompt": ["a" * 10**4] * 200}).to_parquet()
    with pytest.raises(UsageError, match="unpacks to over"):
        read_prompts(Path("p.parquet"), data=data)


SYSTEM, USER, REPLY = (
    {"role": role, "content": text}
    for role, text in [("system", "Be brief."), ("user", "Name a ship. "), ("assistant", "Argo")]
)
ASKED = USER["content"]


def sharegpt(*messages):
    names = {"system": "system", "user": "human", "assistant": "gpt"}
    return [{"from": names[each["role"]], "value": each["content"]} for each in messages]


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"messages": [USER, REPLY]}, ASKED),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": ASKED}]}]}, ASKED),
        ({"prompt": [USER]}, ASKED),
        ({"turns": [ASKED, "Another."]}, ASKED),
        ({"prompt": ASKED, "turns": 3}, ASKED),
        ({"conversations": sharegpt(USER, REPLY)}, ASKED),
        ({"prompt": ASKED, "messages": [SYSTEM, USER]}, [SYSTEM, USER]),
        ({"id": 1, "conversations": sharegpt(USER, REPLY, USER, REPLY)}, [USER, REPLY, USER]),
    ],
)
def test_a_conversation_is_read_up_to_the_users_last_message(record, expected, rows):
    frame = pd.DataFrame([record] * rows)
    files = {"p.jsonl": frame.to_json(orient="records", lines=True).encode()}
    files |= {"p.json": frame.to_json().encode(), "p.parquet": frame.to_parquet()}
    for name, data in files.items():
        assert read_prompts(Path(name), data=data, conversations=True) == [expected] * rows, name
    assert read_prompts(frame, conversations=True) == [expected] * rows


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ([SYSTEM, USER], "has a system message or earlier turns"),
        ([REPLY], "has no message from the user"),
        ([USER, {"role": "tool", "content": "3"}, USER], "the role 'tool'"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "not text"),
        ("Name a ship.", "not a list of messages"),
    ],
)
def test_no_part_of_a_conversation_is_dropped_in_silence(messages, message):
    with pytest.raises(UsageError, match=f"row 1, column messages.*{message}"):
        read_prompts([{"messages": messages}])


@pytest.mark.parametrize("data", [b"id,question\n1,Why?\n", b',"text"\n0,Why?\n'])
def test_a_piped_table_without_prompts_is_refused(data):
    with pytest.raises(UsageError, match="no column prompt"):
        read_prompts(STDIN, data=data)
